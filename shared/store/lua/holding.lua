-- The pending record of `entry`, if `worker` holds it. XACK and XCLAIM check no owner themselves.
local function holding(stream, group, worker, entry)
  if redis.call('EXISTS', stream) == 0 then return nil end
  return redis.call('XPENDING', stream, group, entry, entry, 1, worker)[1]
end
