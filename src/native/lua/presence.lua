-- Lists the processes that have reported within ARGV[1] milliseconds, by Redis's own clock.
-- With a name and a note after that, it first records this one and forgets the silent.
local time = redis.call('TIME')
local now, present = time[1] * 1000 + math.floor(time[2] / 1000), {}
if ARGV[2] then redis.call('HSET', KEYS[1], ARGV[2], string.format('%d %s', now, ARGV[3])) end
local all = redis.call('HGETALL', KEYS[1])
for n = 1, #all, 2 do
  local at, note = string.match(all[n + 1], '^(%d+) (.*)$')
  if at and now - at <= tonumber(ARGV[1]) then
    present[#present + 1] = { all[n], note }
  elseif ARGV[2] then
    redis.call('HDEL', KEYS[1], all[n])
  end
end
return present
