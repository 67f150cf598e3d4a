-- After the form, the expiry and the flag marker, for each holder: a marker, a buyer, a change, and the units that
-- it must have now or ''. A marker lets its change be made only once. With none, the holder is
-- brought up to that many units. Returns the changes that it left, as their holders had other units.
local left = {}
for at = 4, form == 'set' and 4 or #ARGV, 4 do held(1, ARGV[at + 1]) end
for at = 4, #ARGV, 4 do
  local marker, buyer, change, expected = ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2]), tonumber(ARGV[at + 3])
  if marker == '' then
    change = math.max(change - held(1, buyer), 0)
  elseif redis.call('SISMEMBER', KEYS[2], marker) == 1 then
    change = 0
  elseif expected and math.max(held(1, buyer), 0) ~= expected then
    left[#left + 1], change = change, 0
  else
    redis.call('SADD', KEYS[2], marker)
  end
  if change > 0 then hold(1, buyer, change, ttl) elseif change < 0 then unhold(1, buyer, -change) end
end
redis.call('PEXPIRE', KEYS[2], KEPT_MS)
return left
