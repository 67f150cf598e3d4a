-- Moves one dead letter from KEYS[1] to KEYS[2].
-- ARGV: 'stream' or 'list', the entry id or the element, and the group or ''. Returns 0 if it does not exist.
local kind, letter, group = ARGV[1], ARGV[2], ARGV[3]
if kind == 'stream' then
  local entry = redis.call('XRANGE', KEYS[1], letter, letter)[1]
  if entry and not redis.call('XADD', KEYS[2], 'NOMKSTREAM', '*', unpack(entry[2])) then
    return redis.error_reply('ERR the stream to replay into does not exist')
  end
  if group ~= '' then redis.call('XACK', KEYS[1], group, letter) end
  return redis.call('XDEL', KEYS[1], letter)
end
if not redis.call('LPOS', KEYS[1], letter) then return 0 end
redis.call('LPUSH', KEYS[2], letter)
return redis.call('LREM', KEYS[1], 1, letter)
