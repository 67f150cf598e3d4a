-- Makes a key that expires live for at least ARGV[1] milliseconds.
local ttl = redis.call('PTTL', KEYS[1])
if ttl < 0 or ttl >= tonumber(ARGV[1]) then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])
