-- Fails whenever the node would refuse a claim's writes: OOM, READONLY, MISCONF or NOREPLICAS.
-- KEYS[1] never exists, so XX leaves the data unchanged.
redis.call('SET', KEYS[1], '', 'XX')
return 1
