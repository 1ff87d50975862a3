-- Count a job's games. Returns 0 and changes nothing if the league is at another revision.
-- include league
local job, revision, history, standings = unpack(ARGV, 3)
if (redis.call('HGET', state, 'revision') or '0') ~= revision then return 0 end
-- Once a job is stopped, members may leave, and its games would then count for other players.
local status = redis.call('HGET', KEYS[6], 'status')
if status ~= 'queued' and status ~= 'running' then return 1 end
redis.call('HSET', state, 'history', history, 'standings', standings)
redis.call('ZADD', jobs, redis.call('HINCRBY', state, 'revision', 1), job)
return 1
