-- Lease one entry of a stream: one whose lease has run out, or else a new one.
-- include consumers
local stream, group, worker, lease_ms = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local length = redis.call('XLEN', stream)
if length == 0 then return nil end

local entry, attempts
local expired = redis.call('XPENDING', stream, group, 'IDLE', lease_ms, '-', '+', 1)[1]
if expired then
  entry, attempts = redis.call('XCLAIM', stream, group, worker, 0, expired[1])[1], expired[4] + 1
elseif length > redis.call('XPENDING', stream, group)[1] then
  -- Finished entries are deleted, so whatever is not pending is new.
  local read = redis.call('XREADGROUP', 'GROUP', group, worker, 'COUNT', 1, 'STREAMS', stream, '>')
  entry, attempts = read and read[1][2][1], 1
end
if not entry then return nil end
drop_idle_consumers(stream, group)
return {entry[1], entry[2][2], attempts}
