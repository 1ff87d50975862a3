-- Lease one entry of a stream: one whose holder fell silent, else a new one.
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

-- Redis lists a consumer for ever. One that holds nothing loses nothing by being dropped.
for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  if consumer[4] == 0 then redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer[2]) end
end
return {entry[1], entry[2][2], attempts}
