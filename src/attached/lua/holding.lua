-- Reads and changes holders of any form. Whatever comes before it defines `form`, `flag_marker` and `holder_key`.
local KEPT_MS = '604800000'

local function whole(number) return string.format('%d', number) end

local function held(n, buyer)
  local key = holder_key(n)
  if form == 'set' then return redis.call('SISMEMBER', key, buyer) end
  if form == 'flag' then return redis.call('EXISTS', key) end
  local raw
  if form == 'hash' then raw = redis.call('HGET', key, buyer) else raw = redis.call('GET', key) end
  if raw and not string.match(raw, '^-?%d+$') then error('a holder is not an integer') end
  return tonumber(raw) or 0
end

-- A key that this creates expires after `ttl` milliseconds, if that is positive.
local function hold(n, buyer, amount, ttl)
  if form == 'flag' and flag_marker == '' then error('the value of a flag is not known') end
  local key = holder_key(n)
  local creates = redis.call('EXISTS', key) == 0
  if form == 'set' then redis.call('SADD', key, buyer)
  elseif form == 'flag' then redis.call('SET', key, flag_marker, 'NX')
  elseif form == 'hash' then redis.call('HINCRBY', key, buyer, whole(amount))
  else redis.call('INCRBY', key, whole(amount)) end
  if creates and ttl > 0 then redis.call('PEXPIRE', key, whole(ttl)) end
end

local function unhold(n, buyer, amount)
  if form == 'set' then return redis.call('SREM', holder_key(n), buyer) end
  if form == 'flag' then return redis.call('DEL', holder_key(n)) end
  local lower = math.min(held(n, buyer), amount)
  if lower > 0 then hold(n, buyer, -lower, 0) end
end

