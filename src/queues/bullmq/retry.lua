-- Moves a failed job back to its queue, with the effects of BullMQ's Job.retry().
-- ARGV[1] is the job id. Returns 1, 0 if the job is not in the failed set, or -1 if its hash is missing.
local failed, job, meta, events, wait, paused, prioritized, priority_counter, marker = unpack(KEYS)
local id = ARGV[1]
if not redis.call('ZSCORE', failed, id) then return 0 end
if redis.call('EXISTS', job) == 0 then return -1 end

local is_paused = redis.call('HEXISTS', meta, 'paused') == 1
local priority = tonumber(redis.call('HGET', job, 'priority')) or 0
-- The job is queued before it leaves the failed set, so an error cannot lose it.
if priority > 0 then
  redis.call('ZADD', prioritized, priority * 2 ^ 32 + redis.call('INCR', priority_counter) % 2 ^ 32, id)
else
  local is_decoded, options = pcall(cjson.decode, redis.call('HGET', job, 'opts') or '{}')
  local is_lifo = is_decoded and type(options) == 'table' and options.lifo == true
  -- On resume, BullMQ 5 renames the paused list over the wait list, and BullMQ 6 merges them.
  redis.call(is_lifo and 'RPUSH' or 'LPUSH', is_paused and paused or wait, id)
end
redis.call('ZREM', failed, id)
redis.call('HDEL', job, 'failedReason', 'finishedOn', 'processedOn')
-- Idle workers block on the marker.
if not is_paused then redis.call('ZADD', marker, 0, '0') end

local parent = redis.call('HGET', job, 'parentKey')
if parent and redis.call('ZREM', parent .. ':unsuccessful', job) + redis.call('HDEL', parent .. ':failed', job) > 0 then
  redis.call('SADD', parent .. ':dependencies', job)
end
local max_events = redis.call('HGET', meta, 'opts.maxLenEvents') or 10000
redis.call('XADD', events, 'MAXLEN', '~', max_events, '*', 'event', 'waiting', 'jobId', id, 'prev', 'failed')
return 1
