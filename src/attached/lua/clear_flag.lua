-- Clears a sold-out flag: deletes it, or where it always exists, swaps ARGV[1] for ARGV[2].
if #ARGV == 0 then return redis.call('DEL', KEYS[1]) end
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
return 1
