-- Shared by every script of a native campaign. A script is never rolled back, so each checks
-- everything before its first write, and each leaves counter + held units = total.
local counter, holders, settings, journal = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
-- The field of `holders` with the sum of held units. No buyer's id is empty.
local HELD = ''
local GROUP = 'workers'

local function whole(number) return string.format('%d', number) end

local function integer(text) return text and string.match(text, '^-?%d+$') and tonumber(text) end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function has_settings() return redis.call('HEXISTS', settings, 'version') == 1 end

-- The counter and the held units; nothing unless all three keys are there.
local function stock()
  local left, held = integer(redis.call('GET', counter)), integer(redis.call('HGET', holders, HELD))
  if left and held and has_settings() then return left, held end
end

local function tally(field, by)
  if has_settings() then redis.call('HINCRBY', settings, field, whole(by)) end
end

-- The journal's totals drift if it is trimmed, or if one key is lost without the other. An empty
-- journal sets them right. Returns whether it did.
local function mend_totals()
  if redis.call('XLEN', journal) > 0 or not has_settings() then return false end
  local accepted = redis.call('HGET', settings, 'accepted') or '0'
  redis.call('HSET', settings, 'taken', accepted, 'acknowledged', accepted)
  return true
end

-- Any change but a buyer's claim. `moved` lets the console tell the two apart.
local function move_counter(left, by)
  redis.call('SET', counter, whole(left + by), 'KEEPTTL')
  tally('moved', by)
end

-- Scripts that take claims get, after some arguments of their own, all the buyers and then all
-- their entries. An entry is `quantity:id`, and a holder is entries separated by spaces.
local function holders_of(own_args)
  local count = (#ARGV - own_args) / 2
  return count, count > 0 and redis.call('HMGET', holders, unpack(ARGV, own_args + 1, own_args + count)) or {}
end

local function quantity_of(entry) return tonumber(string.match(entry, '^%d+')) end

local function find_entry(holder, entry)
  return holder and string.find(' ' .. holder .. ' ', ' ' .. entry .. ' ', 1, true)
end

-- The arguments: version, total, starts, ends, limit, paused, stopped, and the pause that SQL knows.
local function write_settings()
  redis.call('HSET', settings, 'version', ARGV[1], 'total', ARGV[2], 'starts', ARGV[3], 'ends', ARGV[4],
    'limit', ARGV[5], 'paused', ARGV[6], 'stopped', ARGV[7])
  if redis.call('HGET', settings, 'halt') == ARGV[8] then redis.call('HDEL', settings, 'halt') end
end

local function settings_are_older()
  return (integer(redis.call('HGET', settings, 'version')) or 0) < tonumber(ARGV[1])
end

