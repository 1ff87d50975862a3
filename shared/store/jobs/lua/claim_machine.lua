#!lua flags=allow-oom
-- Claim a job for a kind of machine, if it has no claim yet or still has `replaced`. Returns the
-- claim, which is "JOB SINCE KIND". The owner's record holds it: the job's own, or its parent's.
local owner, record, played = unpack(KEYS)
local field, job, kind, replaced = unpack(ARGV)
local status, owner_done, current =
  unpack(redis.call('HMGET', owner, 'status', 'position', field))
local claim = job .. ' ' .. (redis.call('HGET', record, 'position') or 0) .. ' ' .. kind
if status ~= 'running' then return claim end
if current and current ~= replaced then return current end

if current and (owner_done ~= '0' or redis.call('XLEN', played) > 0) then
  redis.call('HSET', owner, 'machine_changed', 1)
end
redis.call('HSET', owner, field, claim)
return claim
