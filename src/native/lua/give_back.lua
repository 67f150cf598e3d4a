-- Drops each claim that is held, and returns its units to the counter. It creates no key.
-- It has no arguments of its own. Returns the units given back.
local count, before = holders_of(0)
local left, held = integer(redis.call('GET', counter)), integer(redis.call('HGET', holders, HELD))
local units, emptied, shortened = 0, {}, {}
for n = 1, count do
  local buyer, entry = ARGV[n], ARGV[n + count]
  local holder = shortened[buyer] or before[n]
  local at = holder == entry and 1 or find_entry(holder, entry)
  if at then
    units = units + quantity_of(entry)
    if holder == entry then
      shortened[buyer], emptied[#emptied + 1] = '', buyer
    elseif at == 1 then
      shortened[buyer] = string.sub(holder, #entry + 2)
    else
      shortened[buyer] = string.sub(holder, 1, at - 2) .. string.sub(holder, at + #entry)
    end
  end
end
if units == 0 then return 0 end

if held then redis.call('HSET', holders, HELD, whole(held - units)) end
for buyer, holder in pairs(shortened) do
  if holder ~= '' then redis.call('HSET', holders, buyer, holder) end
end
if #emptied > 0 then redis.call('HDEL', holders, unpack(emptied)) end
tally('changes', 1)
if left then move_counter(left, units) end
return units
