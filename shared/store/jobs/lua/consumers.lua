-- Whether `worker` has the lease on `entry`. XACK and XCLAIM do not check that themselves.
local function holds(stream, group, worker, entry)
  if redis.call('EXISTS', stream) == 0 then return nil end
  return redis.call('XPENDING', stream, group, entry, entry, 1, worker)[1]
end

-- Redis never forgets a consumer, so drop those without leases. They return when they next read.
local function drop_idle_consumers(stream, group)
  for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    if consumer[4] == 0 then redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer[2]) end
  end
end
