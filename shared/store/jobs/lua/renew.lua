-- Renew a worker's leases. Returns the entries that it no longer holds.
-- include consumers
local stream, group, worker = KEYS[1], ARGV[1], ARGV[2]
local lost = {}
for index = 3, #ARGV do
  if holds(stream, group, worker, ARGV[index]) then
    redis.call('XCLAIM', stream, group, worker, 0, ARGV[index], 'JUSTID')
  else
    lost[#lost + 1] = ARGV[index]
  end
end
return lost
