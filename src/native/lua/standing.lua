-- Reads everything but the holders themselves, at one instant.
local types = { [counter] = 'string', [holders] = 'hash', [settings] = 'hash', [journal] = 'stream' }
for place, key in ipairs(KEYS) do
  local found = redis.call('TYPE', key).ok
  if found ~= 'none' and found ~= types[key] then return { place, now(), false, false, false, {}, {} } end
end
return {
  0,
  now(),
  redis.call('GET', counter),
  integer(redis.call('HGET', holders, HELD)) or false,
  redis.call('EXISTS', journal) == 1 and redis.call('XLEN', journal),
  { redis.call('PTTL', counter), redis.call('PTTL', holders), redis.call('PTTL', settings) },
  redis.call('HGETALL', settings),
}
