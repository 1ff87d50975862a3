-- Trade a shard for its outcomes. Only the first to play it, whoever holds it now, gets through.
-- Returns -1 if its trajectories would take the job's over the limit.
-- include job
local entry, start, outcomes, recorded, limit = unpack(ARGV, 3)
if recorded ~= '' and redis.call('XRANGE', shards, entry, entry)[1] then
  if (redis.call('HGET', record, 'recorded') or 0) + #recorded > tonumber(limit) then return -1 end
  redis.call('HINCRBY', record, 'recorded', #recorded)
  redis.call('HSET', trajectories, start, recorded)
end
-- A store that restarted may have forgotten the lease, so it is the entry that counts.
if redis.call('XDEL', shards, entry) == 0 then return 0 end
redis.call('XACK', shards, group, entry)
redis.call('XADD', played, '*', 'start', start, 'outcomes', outcomes)
ring(grader_bell, id)
return 1
