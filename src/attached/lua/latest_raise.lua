-- Names the latest raise. It is never empty, so that losing the key also counts as a change.
redis.call('HSETNX', guard, 'raised', clock)
redis.call('PEXPIRE', guard, KEPT_MS)
return redis.call('HGET', guard, 'raised')
