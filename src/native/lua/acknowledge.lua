-- Removes settled entries, given as pairs of id and count. So the journal holds only its backlog.
-- Another worker may have removed some, and XDEL says only how many, so equal counts go together.
local ids_by_count, claims = {}, 0
for n = 1, #ARGV, 2 do
  local count = ARGV[n + 1]
  ids_by_count[count] = ids_by_count[count] or {}
  table.insert(ids_by_count[count], ARGV[n])
end
for count, ids in pairs(ids_by_count) do
  redis.call('XACK', journal, GROUP, unpack(ids))
  claims = claims + redis.call('XDEL', journal, unpack(ids)) * count
end
tally('acknowledged', claims)
mend_totals()
