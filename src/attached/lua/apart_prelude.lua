-- For holders that lie in another cluster slot than their counter. KEYS: one holder key, and our
-- markers beside it.
local form, ttl, flag_marker = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local function holder_key() return KEYS[1] end

