-- Parks whatever is on sale. A repeat parks what the shop has given back or reloaded since, but
-- not beyond its own argument: the most units that the campaign can have left, or ''.
local now = offered()
if not now then return answer('moved') end
local before = units()
if parked_units() and now <= 0 then return answer('exists', before) end

count_write(false)
local earlier, max_parked, added = parked_units(), tonumber(ARGV[OWN_ARGS + 1]), math.max(now, 0)
if earlier and max_parked then added = math.min(added, math.max(max_parked - earlier, 0)) end
redis.call('INCRBY', parked, whole(added))
redis.call('HINCRBY', guard, 'moved', whole(added - math.max(now, 0)))
shift(-(stays and now or math.max(now, 0)))
local ttl = redis.call('PTTL', counter)
if ttl > 0 and field == '' then redis.call('PEXPIRE', parked, whole(ttl)) end
return answer('done', before)
