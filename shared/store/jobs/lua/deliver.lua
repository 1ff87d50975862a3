-- Replace a shard with its outcomes. The first delivery counts, and later ones return 0.
-- Returns -1 if its trajectories would take the job's over the limit.
-- include job
local entry, start, outcomes, recorded, limit = unpack(ARGV, 3)
if recorded ~= '' and redis.call('XRANGE', shards, entry, entry)[1] then
  if (redis.call('HGET', record, 'recorded') or 0) + #recorded > tonumber(limit) then return -1 end
  redis.call('HINCRBY', record, 'recorded', #recorded)
  redis.call('HSET', trajectories, start, recorded)
end
-- Test the entry and not the lease, because Redis may have lost the lease in a restart.
if redis.call('XDEL', shards, entry) == 0 then return 0 end
redis.call('XACK', shards, group, entry)
redis.call('XADD', played, '*', 'start', start, 'outcomes', outcomes)
notify(graders, id)
return 1
