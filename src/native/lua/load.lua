-- Ends a preload. After the settings' arguments: the expiry in milliseconds, and a fresh fence.
-- Returns the units loaded, or false if there is a counter already.
if redis.call('EXISTS', counter) == 1 then return false end
local held = integer(redis.call('HGET', holders, HELD)) or 0
local older = settings_are_older()

local made = redis.pcall('XGROUP', 'CREATE', journal, GROUP, '0', 'MKSTREAM')
if made.err and not string.find(made.err, 'BUSYGROUP') then return made end
if older then write_settings() end
if not made.err then redis.call('HDEL', settings, 'accepted', 'taken', 'acknowledged') end
redis.call('HSET', holders, HELD, whole(held))
redis.call('HSET', settings, 'fence', ARGV[10])
-- Claims may have been settled or released while the holders were staged.
tally('doubts', 1)
redis.call('PEXPIRE', holders, ARGV[9])
redis.call('PEXPIRE', settings, ARGV[9])
local left = tonumber(redis.call('HGET', settings, 'total')) - held
redis.call('SET', counter, whole(left), 'NX', 'PX', ARGV[9])
return left
