-- Return the devices of the policy workers that listen on this bus. If a device is given, first
-- record that it listens for so many seconds.
-- include now
local served, device, seconds = KEYS[1], ARGV[1], ARGV[2]
local time = now()
if device then
  redis.call('ZREMRANGEBYSCORE', served, '-inf', time)
  redis.call('ZADD', served, time + seconds, device)
  redis.call('PEXPIRE', served, math.ceil(1000 * seconds))
end
return redis.call('ZRANGEBYSCORE', served, time, '+inf')
