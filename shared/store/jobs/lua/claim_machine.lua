#!lua flags=allow-oom
-- Make a kind of machine the job's own, if the job has none yet or still has `replaced`. Returns
-- the job's kind, and how many episodes were committed when that kind was chosen.
local record, played, kind, replaced = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local status, done, current, since =
  unpack(redis.call('HMGET', record, 'status', 'position', 'machine', 'machine_since'))
if status ~= 'running' then return {kind, 0} end
if current and current ~= replaced then return {current, tonumber(since)} end

if current and (done ~= '0' or redis.call('XLEN', played) > 0) then
  redis.call('HSET', record, 'machine_changed', 1)
end
redis.call('HSET', record, 'machine', kind, 'machine_since', done)
return {kind, tonumber(done)}
