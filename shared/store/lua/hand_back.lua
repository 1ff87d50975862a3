-- End all of a worker's leases on a stream.
-- include consumers
local stream, group, worker = KEYS[1], ARGV[1], ARGV[2]
local length = redis.call('XLEN', stream)
if length == 0 then return end
for _, held in ipairs(redis.call('XPENDING', stream, group, '-', '+', length, worker)) do
  -- Leased at the dawn of time, and not counted as an attempt.
  redis.call('XCLAIM', stream, group, 'nobody', 0, held[1],
    'TIME', 1, 'RETRYCOUNT', held[4] - 1, 'JUSTID')
end
drop_idle_consumers(stream, group)
