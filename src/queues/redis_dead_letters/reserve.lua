-- Returns the replay token of one dead letter in KEYS[1], or nil if it does not exist. KEYS[2] is the hash of tokens.
-- ARGV: 'stream' or 'list', the entry id or the element, the group (unused), a new token, and its TTL in seconds.
local kind, letter, new_token, ttl_seconds = ARGV[1], ARGV[2], ARGV[4], ARGV[5]
if kind == 'stream' then
  if not redis.call('XRANGE', KEYS[1], letter, letter)[1] then return nil end
elseif not redis.call('LPOS', KEYS[1], letter) then
  return nil
end
local field = redis.sha1hex(letter)
redis.call('HSETNX', KEYS[2], field, new_token)
redis.call('EXPIRE', KEYS[2], ttl_seconds)
return redis.call('HGET', KEYS[2], field)
