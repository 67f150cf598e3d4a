-- Follows releases in the ledger. Each order leaves a marker, so a repeat does nothing.
-- Own arguments: the raise that was latest when the releases began, then for each order its
-- marker, its buyer, how far to lower the holder and how many units to give.
local first, count = OWN_ARGS - 2, (#ARGV - OWN_ARGS - 1) / 4
local before = units()

-- A raise since then counted these orders as released, and so has already returned their units.
if (redis.call('HGET', guard, 'raised') or '') ~= ARGV[OWN_ARGS + 1] then
  for n = 1, count do
    if redis.call('SISMEMBER', given, ARGV[first + 4 * n]) == 0 then return answer('overtaken', before) end
  end
  return answer('done', before)
end
-- Reading a holder fails on a key of the wrong type, before anything is written.
for n = 1, form == '' and 0 or form == 'set' and math.min(count, 1) or count do held(n, ARGV[first + 4 * n + 1]) end

count_write(false)
local units_given = 0
for n = 1, count do
  local at = first + 4 * n
  if redis.call('SADD', given, ARGV[at]) == 1 then
    if form ~= '' and ARGV[at + 2] ~= '0' then unhold(n, ARGV[at + 1], tonumber(ARGV[at + 2])) end
    units_given = units_given + tonumber(ARGV[at + 3])
  end
end
redis.call('PEXPIRE', given, KEPT_MS)
if before then change_counter(units_given) end
return answer('done', before)
