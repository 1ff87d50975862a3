-- End all of a worker's leases on a stream.
-- include consumers
local stream, group, worker = KEYS[1], ARGV[1], ARGV[2]
local length = redis.call('XLEN', stream)
if length == 0 then return end
for _, pending in ipairs(redis.call('XPENDING', stream, group, '-', '+', length, worker)) do
  -- Backdate the lease so that it has run out, and do not count it as an attempt.
  redis.call('XCLAIM', stream, group, 'nobody', 0, pending[1],
    'TIME', 1, 'RETRYCOUNT', pending[4] - 1, 'JUSTID')
end
drop_idle_consumers(stream, group)
