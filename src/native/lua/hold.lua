-- Records live orders that Redis does not hold. Own argument: '' to adopt them into a running
-- sale, or else the expiry in milliseconds with which to stage them while there is no counter.
-- Returns the units recorded, or false if the keys are not as that needs them.
local adopts, left = ARGV[1] == '', stock()
if adopts and not left or not adopts and redis.call('EXISTS', counter) == 1 then return false end

local count, before = holders_of(1)
local units, writes, place_of = 0, {}, {}
for n = 1, count do
  local buyer, entry = ARGV[n + 1], ARGV[n + 1 + count]
  local holder = writes[place_of[buyer]] or before[n]
  if not find_entry(holder, entry) then
    if not place_of[buyer] then
      writes[#writes + 1] = buyer
      place_of[buyer] = #writes + 1
    end
    writes[place_of[buyer]] = holder and holder .. ' ' .. entry or entry
    units = units + quantity_of(entry)
  end
end
if units == 0 then return 0 end

redis.call('HINCRBY', holders, HELD, whole(units))
redis.call('HSET', holders, unpack(writes))
tally('changes', 1)
if adopts then move_counter(left, -units) else redis.call('PEXPIRE', holders, ARGV[1]) end
return units
