-- Replace the standings, unless a job's games were counted since they were computed.
-- include league
local revision, standings = unpack(ARGV, 3)
if redis.call('HGET', state, 'revision') == revision then
  redis.call('HSET', state, 'standings', standings)
end
return 1
