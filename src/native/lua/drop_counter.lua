-- A counter means nothing without its holders and settings, so it goes if either has.
if integer(redis.call('GET', counter)) and not stock() then return redis.call('DEL', counter) end
return 0
