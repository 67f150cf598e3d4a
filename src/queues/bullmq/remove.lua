-- Deletes a failed job, with the effects of BullMQ's Job.remove(), except that its children stay.
-- ARGV: the job id, and the queue's key prefix. Returns 1, or 0 if the job is not in the failed set.
local failed, job, meta, events = unpack(KEYS)
local id, prefix = ARGV[1], ARGV[2]
if not redis.call('ZSCORE', failed, id) then return 0 end

local parent, deduplication_id = unpack(redis.call('HMGET', job, 'parentKey', 'deid'))
-- A parent becomes runnable when its last dependency is removed.
if parent and redis.call('SREM', parent .. ':dependencies', job) == 1
  and redis.call('EXISTS', parent .. ':dependencies') == 0 then
  local parent_prefix, parent_id = string.match(parent, '^(.*:)([^:]*)$')
  if redis.call('ZREM', parent_prefix .. 'waiting-children', parent_id) == 1 then
    local is_paused = redis.call('HEXISTS', parent_prefix .. 'meta', 'paused') == 1
    redis.call('RPUSH', parent_prefix .. (is_paused and 'paused' or 'wait'), parent_id)
    if not is_paused then redis.call('ZADD', parent_prefix .. 'marker', 0, '0') end
  end
end
if deduplication_id and redis.call('GET', prefix .. 'de:' .. deduplication_id) == id then
  redis.call('DEL', prefix .. 'de:' .. deduplication_id, prefix .. 'dn:' .. deduplication_id)
end
redis.call('ZREM', failed, id)
redis.call('DEL', job, job .. ':logs', job .. ':dependencies', job .. ':processed', job .. ':failed', job .. ':unsuccessful')
local max_events = redis.call('HGET', meta, 'opts.maxLenEvents') or 10000
redis.call('XADD', events, 'MAXLEN', '~', max_events, '*', 'event', 'removed', 'jobId', id, 'prev', 'failed')
return 1
