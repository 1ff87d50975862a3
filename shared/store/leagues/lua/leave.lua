-- Replace the members, history and standings by those without some members. Returns 0 and changes
-- nothing if a job has entered, or has been counted, since they were computed.
-- include league
local admitted, revision, history, standings = unpack(ARGV, 3, 6)
if (redis.call('HGET', state, 'admitted') or '0') ~= admitted then return 0 end
if (redis.call('HGET', state, 'revision') or '0') ~= revision then return 0 end

for _, key in ipairs(redis.call('HKEYS', places)) do redis.call('HDEL', state, 'job:' .. key) end
redis.call('DEL', members, places)
for index = 7, #ARGV, 2 do
  redis.call('HSET', places, ARGV[index], redis.call('RPUSH', members, ARGV[index + 1]) - 1)
end
-- Both counts advance, so that whatever was computed from the old places is refused.
redis.call('HSET', state, 'admitted', admitted + 1, 'revision', revision + 1)
if history == '' then
  redis.call('HDEL', state, 'history', 'standings')
else
  redis.call('HSET', state, 'history', history, 'standings', standings)
end
return 1
