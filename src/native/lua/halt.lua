-- Pauses at once, with a token that SQL takes over later. Returns 0 if nothing is loaded.
if not has_settings() then return 0 end
redis.call('HSET', settings, 'halt', ARGV[1])
return 1
