-- What the counter offers, whether it counts down or up; nil if it is gone.
local function offered()
  local raw
  if field == '' then raw = redis.call('GET', counter) else raw = redis.call('HGET', counter, field) end
  if not raw then return nil end
  if not string.match(raw, '^-?%d+$') then error('the counter is not an integer') end
  return total and total - tonumber(raw) or tonumber(raw)
end

local function parked_units() return tonumber(redis.call('GET', parked)) end

-- The counter as every balance takes it.
local function units()
  local now = offered()
  if not now then return nil end
  return (stays and math.max(now, 0) or now) + (parked_units() or 0)
end

-- Increments keep the key's expiry.
local function shift(by)
  if by == 0 then return end
  local step = whole(total and -by or by)
  if field == '' then redis.call('INCRBY', counter, step) else redis.call('HINCRBY', counter, field, step) end
end

local function put_on_sale(amount)
  shift(amount - (stays and math.min(offered(), 0) or 0))
end

local function writes() return redis.call('HGET', guard, 'writes') or '' end

local function someone_else_wrote() return expected_writes ~= '*' and expected_writes ~= writes() end

-- The number starts from the clock, so that it does not repeat after the key is lost.
local function count_write(raises)
  redis.call('HSETNX', guard, 'writes', clock)
  redis.call('HINCRBY', guard, 'writes', 1)
  if raises then redis.call('HSET', guard, 'raised', writes()) end
  redis.call('PEXPIRE', guard, KEPT_MS)
end

-- `moved` lets the console tell our writes from buyers' claims.
local function change_counter(by)
  local waiting = parked_units()
  if by > 0 and waiting then
    redis.call('INCRBY', parked, whole(by))
  elseif by > 0 then
    put_on_sale(by)
  elseif by < 0 then
    local from_parked = math.min(waiting or 0, -by)
    local from_sale = math.min(math.max(offered(), 0), -by - from_parked)
    if from_parked > 0 then redis.call('DECRBY', parked, whole(from_parked)) end
    shift(-from_sale)
    by = -(from_parked + from_sale)
  end
  redis.call('HINCRBY', guard, 'moved', whole(by))
end

local function answer(status, before)
  local after = units()
  return { status, writes(), before or false, after or false }
end

