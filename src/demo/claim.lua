-- KEYS: the counter, the buyers, the stream. ARGV: the voucher, the user, the order id.
if (tonumber(redis.call('GET', KEYS[1])) or 0) <= 0 then return 'sold_out' end
if redis.call('SISMEMBER', KEYS[2], ARGV[2]) == 1 then return 'limit_reached' end
redis.call('DECR', KEYS[1])
redis.call('SADD', KEYS[2], ARGV[2])
redis.call('XADD', KEYS[3], '*', 'userId', ARGV[2], 'voucherId', ARGV[1], 'id', ARGV[3])
return 'accepted'
