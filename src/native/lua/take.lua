-- Hands a worker about ARGV[1] claims: first those that another has held for ARGV[2] milliseconds,
-- then new ones. Returns each entry's id, count and text.
local MOST_ENTRIES = 500
local most, taken, entries, claims = tonumber(ARGV[1]), {}, 0, 0

-- Entries hold from one claim to hundreds, so each read is sized by those before it.
local function gather(read)
  local count = 1
  while claims < most and entries < MOST_ENTRIES do
    local page, is_last = read(whole(count))
    for _, entry in ipairs(page) do
      if entry then
        local fields = entry[2]
        local is_ours = fields[1] == 'count' and integer(fields[2]) and fields[4]
        local size = is_ours and tonumber(fields[2]) or 0
        entries, claims = entries + 1, claims + size
        taken[entries] = { entry[1], size, is_ours or table.concat(fields, ' ') }
      end
    end
    if is_last then return end
    count = math.max(1, math.min(count * 4, MOST_ENTRIES - entries, (most - claims) * entries / math.max(claims, 1)))
    count = math.floor(count)
  end
end

if redis.call('XLEN', journal) == 0 then return taken end
local cursor = '0-0'
-- A group that someone has destroyed starts again from the oldest entry, which is unsettled.
if #redis.call('XINFO', 'GROUPS', journal) == 0 then redis.call('XGROUP', 'CREATE', journal, GROUP, '0') end
gather(function(count)
  local reply = redis.call('XAUTOCLAIM', journal, GROUP, GROUP, ARGV[2], cursor, 'COUNT', count)
  cursor = reply[1]
  return reply[2], cursor == '0-0'
end)
local taken_over = claims
gather(function(count)
  local reply = redis.call('XREADGROUP', 'GROUP', GROUP, GROUP, 'COUNT', count, 'STREAMS', journal, '>')
  local page = reply and reply[1][2] or {}
  return page, #page < tonumber(count)
end)
if claims > taken_over then tally('taken', claims - taken_over) end
return taken
