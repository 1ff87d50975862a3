-- Count a start of each episode, and return how often each had begun before.
-- A repeat of the same call, which has the same token, counts nothing more.
-- Returns 0 if the job has ended.
local replies, job = unpack(KEYS)
local token = ARGV[1]
if redis.call('HGET', job, 'status') ~= 'running' then return 0 end
local before = {}
for index = 2, #ARGV do
  local count, last = (redis.call('HGET', replies, ARGV[index]) or '-1 '):match('(%S+) (.*)')
  before[index - 1] = tonumber(count) + (last == token and 0 or 1)
  redis.call('HSET', replies, ARGV[index], before[index - 1] .. ' ' .. token)
end
return before
