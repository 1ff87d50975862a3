-- Enter a queued job in the league: add its new members, and give it its final plan and the
-- league's history as it is now. Returns 0 and changes nothing if another job entered since the
-- plan was made. A job enters once, and one that has ended does not.
-- include league
local job_record = KEYS[6]
local job, number, size, plan, anchored = unpack(ARGV, 3, 7)
local status, entered = unpack(redis.call('HMGET', job_record, 'status', 'league_history'))
if status ~= 'queued' or entered then return 1 end
if (redis.call('HGET', state, 'admitted') or 0) + 1 ~= tonumber(number) then return 0 end
if redis.call('LLEN', members) ~= tonumber(size) then return 0 end

local history = redis.call('HGET', state, 'history') or ''
redis.call('HSET', job_record, 'plan', plan, 'league_history', history)
redis.call('HSET', state, 'admitted', number)
if anchored ~= '' then redis.call('HSET', leagues, name, anchored) end
for index = 8, #ARGV, 2 do
  local policy, member = ARGV[index], ARGV[index + 1]
  if redis.call('HEXISTS', places, policy) == 0 then
    redis.call('HSET', places, policy, redis.call('RPUSH', members, member) - 1)
  end
  redis.call('HSET', state, 'job:' .. policy, job)
end
return 1
