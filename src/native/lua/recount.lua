-- Restores counter + held units = total after someone else has written to either key.
-- Arguments: the fence seen, a fresh one, and how far the sum of held units is above the holders.
-- No script changes that difference, so it stays true under traffic until this one runs.
local left, held = stock()
if not left or redis.call('HGET', settings, 'fence') ~= ARGV[1] then return false end
held = held - tonumber(ARGV[3])
local by = tonumber(redis.call('HGET', settings, 'total')) - held - left
redis.call('HSET', settings, 'fence', ARGV[2])
redis.call('HSET', holders, HELD, whole(held))
move_counter(left, by)
return by
