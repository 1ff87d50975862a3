-- Add fields and their values to a job's reply log. Returns 0 if the job has ended.
local replies, job = unpack(KEYS)
if redis.call('HGET', job, 'status') ~= 'running' then return 0 end
for index = 1, #ARGV, 2 do redis.call('HSET', replies, ARGV[index], ARGV[index + 1]) end
return 1
