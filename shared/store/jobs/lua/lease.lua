-- Lease entries of a stream: one whose lease has run out, or else up to `most` new ones.
-- include consumers
local stream, group, worker, lease_ms, most = KEYS[1], unpack(ARGV)
local length = redis.call('XLEN', stream)
if length == 0 then return {} end

local entries, attempts = {}, 1
local expired = redis.call('XPENDING', stream, group, 'IDLE', lease_ms, '-', '+', 1)[1]
if expired then
  entries, attempts = redis.call('XCLAIM', stream, group, worker, 0, expired[1]), expired[4] + 1
elseif length > redis.call('XPENDING', stream, group)[1] then
  -- Finished entries are deleted, so whatever is not pending is new.
  local read =
    redis.call('XREADGROUP', 'GROUP', group, worker, 'COUNT', most, 'STREAMS', stream, '>')
  entries = read and read[1][2] or {}
end
local leases = {}
for index, entry in ipairs(entries) do leases[index] = {entry[1], entry[2][2], attempts} end
if #leases > 0 then drop_idle_consumers(stream, group) end
return leases
