-- Adds a message to KEYS[1], unless its token is in the set KEYS[2]. Returns 0 if the stream does not exist.
-- ARGV: 'stream' or 'list', the token, its TTL in seconds, and then the entry's fields or the element.
local kind, token, ttl_seconds = ARGV[1], ARGV[2], ARGV[3]
if redis.call('SISMEMBER', KEYS[2], token) == 1 then return 1 end
if kind == 'list' then
  redis.call('LPUSH', KEYS[1], ARGV[4])
elseif not redis.call('XADD', KEYS[1], 'NOMKSTREAM', '*', unpack(ARGV, 4)) then
  return 0
end
redis.call('SADD', KEYS[2], token)
redis.call('EXPIRE', KEYS[2], ttl_seconds)
return 1
