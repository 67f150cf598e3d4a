-- Deletes one dead letter from KEYS[1], and its replay token from the hash KEYS[2] if that is given.
-- ARGV: 'stream' or 'list', the entry id or the element, the group or '', and optionally the expected token.
-- Returns 0 if it does not exist, or if its token is not the expected one.
local kind, letter, group, expected_token = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local field = redis.sha1hex(letter)
if expected_token and redis.call('HGET', KEYS[2], field) ~= expected_token then return 0 end
if group ~= '' then redis.call('XACK', KEYS[1], group, letter) end
local deleted_count = kind == 'list' and redis.call('LREM', KEYS[1], 1, letter) or redis.call('XDEL', KEYS[1], letter)
if KEYS[2] then redis.call('HDEL', KEYS[2], field) end
return deleted_count
