-- Asks the workers for a reconcile, and puts back a journal that was lost alone.
if stock() and not redis.pcall('XGROUP', 'CREATE', journal, GROUP, '0', 'MKSTREAM').err then
  redis.call('HDEL', settings, 'accepted', 'taken', 'acknowledged')
end
tally('doubts', 1)
