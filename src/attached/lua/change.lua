-- Moves the counter and some holders together, if all are as the diagnosis found them.
-- Own arguments: the units expected ('*' for any, '' for no counter), the change, how much of it
-- was lost in flight, then a buyer and a change for each holder.
local expected, by, lost = ARGV[OWN_ARGS + 1], tonumber(ARGV[OWN_ARGS + 2]), ARGV[OWN_ARGS + 3]
local first, count = OWN_ARGS + 2, (#ARGV - OWN_ARGS - 3) / 2
local before = units()
if someone_else_wrote() then return answer('overtaken', before) end
if expected ~= '*' and tonumber(expected) ~= before or by ~= 0 and not before then return answer('moved', before) end

local counts = form == 'hash' or form == 'count'
for n = 1, count do
  local has, change = held(n, ARGV[first + 2 * n]), tonumber(ARGV[first + 2 * n + 1])
  local fits = change > 0 and (counts or has == 0) or change < 0 and has >= (counts and -change or 1)
  if not fits then return answer('moved', before) end
end

count_write(expected ~= '*')
local ttl = redis.call('PTTL', counter)
for n = 1, count do
  local buyer, change = ARGV[first + 2 * n], tonumber(ARGV[first + 2 * n + 1])
  if change > 0 then hold(n, buyer, change, ttl) else unhold(n, buyer, -change) end
end
change_counter(by)
redis.call('HINCRBY', guard, 'lost', lost)
return answer('done', before)
