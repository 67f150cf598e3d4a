-- While there is no counter: records holders, or with units given, creates it.
-- Own arguments: the expiry in milliseconds (0 for none), the units or '', then a buyer and that
-- buyer's live units for each holder.
local ttl, stock = ARGV[OWN_ARGS + 1], tonumber(ARGV[OWN_ARGS + 2])
local first, count = OWN_ARGS + 1, (#ARGV - OWN_ARGS - 2) / 2
local before = units()
if before then return answer('exists', before) end
if someone_else_wrote() then return answer('overtaken') end
-- The shop would read a hash that we created as half an object.
if field ~= '' and redis.call('EXISTS', counter) == 0 then return answer('moved') end

for n = 1, count do
  local buyer, live = ARGV[first + 2 * n], tonumber(ARGV[first + 2 * n + 1])
  local lacking = live - held(n, buyer)
  if lacking > 0 then hold(n, buyer, lacking, tonumber(ttl)) end
end
if not stock then return answer('done') end

count_write(true)
-- A campaign that was paused stays paused.
if parked_units() then
  redis.call('SET', parked, whole(stock), 'KEEPTTL')
  stock = 0
end
local raw = whole(total and total - stock or stock)
if field ~= '' then redis.call('HSETNX', counter, field, raw)
elseif ttl == '0' then redis.call('SET', counter, raw, 'NX')
else redis.call('SET', counter, raw, 'NX', 'PX', ttl) end
return answer('done')
