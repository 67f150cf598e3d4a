-- Ends a pause, once. Own arguments: how many parked units to put on sale, and how many to discard,
-- and the most that may be on sale already. Any other units stay parked.
local before, waiting = units(), parked_units()
if not waiting then return answer('exists', before) end
if not before then return answer('moved') end
if someone_else_wrote() then return answer('overtaken', before) end
local restored, discarded, max_on_sale = tonumber(ARGV[OWN_ARGS + 1]), tonumber(ARGV[OWN_ARGS + 2]), tonumber(ARGV[OWN_ARGS + 3])
if restored + discarded > waiting or restored > 0 and offered() > max_on_sale then return answer('moved', before) end

count_write(false)
put_on_sale(restored)
if restored + discarded == waiting then redis.call('DEL', parked) else redis.call('DECRBY', parked, whole(restored + discarded)) end
redis.call('HINCRBY', guard, 'moved', whole(-discarded))
return answer('done', before)
