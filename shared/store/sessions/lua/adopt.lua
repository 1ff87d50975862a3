-- Make a worker the owner of a session, unless another live worker is. Returns the record.
-- An owner's heartbeat is its lease on all of its sessions, so that idle ones cost nothing.
-- include session
local workers, worker = KEYS[7], ARGV[2]
local owner, idle, deadline = unpack(redis.call('HMGET', record, 'owner', 'idle', 'deadline'))
if not owner then return {} end
local heartbeat = redis.call('HGET', workers, owner)
if not heartbeat or tonumber(string.match(heartbeat, '^%S+')) < tonumber(now()) then
  redis.call('HSET', record, 'owner', worker)
end
keep_alive(idle, deadline)
return redis.call('HGETALL', record)
