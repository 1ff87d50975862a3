-- Trade a shard for its outcomes. Only the first to play it, whoever holds it now, gets through.
-- include job
local entry, start, outcomes = unpack(ARGV, 3)
-- A store that restarted may have forgotten the lease, so it is the entry that counts.
if redis.call('XDEL', shards, entry) == 0 then return 0 end
redis.call('XACK', shards, group, entry)
redis.call('XADD', played, '*', 'start', start, 'outcomes', outcomes)
ring(grader_bell, id)
return 1
