-- Takes a batch of at most 500 claims. Own argument: the backlog at which claims are refused.
-- Returns a letter for each claim, and the units left. docs/native.md explains the letters.
local LONGEST_HOLDER = 150000
local count, before = holders_of(1)
local left, held = stock()
if not left or redis.call('EXISTS', journal) == 0 then return { string.rep('m', count), 0 } end

local total, starts, ends, limit, paused, halt, stopped, accepted, acknowledged = unpack(redis.call('HMGET', settings,
  'total', 'starts', 'ends', 'limit', 'paused', 'halt', 'stopped', 'accepted', 'acknowledged'))
local time, refusal = now(), nil
if stopped == '1' or time >= tonumber(ends) then refusal = 'e'
elseif halt or paused == '1' then refusal = 'p'
elseif time < tonumber(starts) then refusal = 'n' end
limit = tonumber(limit)
local room = tonumber(ARGV[1]) - math.max((tonumber(accepted) or 0) - (tonumber(acknowledged) or 0), 0)
-- A journal that was trimmed when full has no entry left to acknowledge.
if room < count and mend_totals() then room = tonumber(ARGV[1]) end
-- A counter that someone else has raised offers no more than the holders leave.
local offered = math.min(left, tonumber(total) - held)

local match, find, args = string.match, string.find, ARGV
-- A separator inside a value would garble its neighbours. One search of the whole batch is the cheapest.
local entries = table.concat(args, '', count + 2)
local has_separator = find(entries, ' ', 1, true) or find(entries, '\n', 1, true)
  or find(table.concat(args, '', 2, count + 1), '\n', 1, true)
local answers, lines, writes, place_of, quantities = {}, {}, {}, {}, {}
local taken, line_count, write_count = 0, 0, 0
for n = 1, count do
  local buyer, entry = args[n + 1], args[n + 1 + count]
  local place = place_of[buyer]
  local holder = place and writes[place] or before[n]
  local digits = match(entry, '^([1-9]%d*):.')
  local quantity = quantities[digits]
  if digits and not quantity then
    quantity = tonumber(digits)
    quantities[digits] = quantity
  end
  local has = 0
  if holder and limit > 0 then
    for units in string.gmatch(holder, '(%d+):[^ ]+') do has = has + units end
  end

  if not quantity or buyer == HELD or has_separator and (find(buyer, '\n') or find(entry, '[ \n]')) then
    answers[n] = 'x'
  -- Before the window, so that a winner's late retry is not told that it lost.
  elseif holder and find_entry(holder, entry) then answers[n] = 'r'
  elseif refusal then answers[n] = refusal
  elseif limit > 0 and has + quantity > limit or holder and #holder > LONGEST_HOLDER then answers[n] = 'l'
  elseif taken + quantity > offered then answers[n] = 's'
  elseif room <= 0 then answers[n] = 'b'
  else
    answers[n], taken, room, line_count = 'a', taken + quantity, room - 1, line_count + 2
    lines[line_count - 1] = buyer
    lines[line_count] = entry
    if not place then
      write_count = write_count + 2
      place, place_of[buyer], writes[write_count - 1] = write_count, write_count, buyer
    end
    writes[place] = holder and holder .. ' ' .. entry or entry
  end
end

if taken > 0 then
  -- The journal comes first: it is the write most likely to fail, and nothing is deducted unqueued.
  local claims = whole(line_count / 2)
  redis.call('XADD', journal, '*', 'count', claims, 'claims', table.concat(lines, '\n'))
  redis.call('HSET', holders, HELD, whole(held + taken), unpack(writes))
  redis.call('SET', counter, whole(left - taken), 'KEEPTTL')
  redis.call('HINCRBY', settings, 'accepted', claims)
end
return { table.concat(answers), offered - taken }
