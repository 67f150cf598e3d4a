-- Takes newer settings, and moves the counter by the change in the total. Returns 1 if it did.
local left = stock()
if not left or not settings_are_older() then return 0 end
local by = tonumber(ARGV[2]) - tonumber(redis.call('HGET', settings, 'total'))
write_settings()
move_counter(left, by)
return 1
