-- Keep policies from being pruned for some seconds from now. A holder's earlier time is replaced.
-- include now
local holder, seconds, longest = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local moment = tonumber(now())
for _, holds in ipairs(KEYS) do
  redis.call('ZREMRANGEBYSCORE', holds, '-inf', moment - longest)
  redis.call('ZADD', holds, string.format('%.6f', moment + seconds), holder)
  redis.call('EXPIRE', holds, longest)
end
