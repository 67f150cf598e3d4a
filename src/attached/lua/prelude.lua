-- Shared by every script that writes to a campaign's counter or holders. A script is never rolled
-- back, so each checks everything before its first write. Ids and times stay strings.
local counter, guard, parked, given = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local field, total, stays, form = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1', ARGV[4]
local expected_writes, clock, flag_marker = ARGV[5], ARGV[6], ARGV[7]
local OWN_ARGS = 7

-- The nth holder of this call has its own key where the shop keeps one for each buyer.
local function holder_key(n) return (form == 'flag' or form == 'count') and KEYS[4 + n] or KEYS[5] end

