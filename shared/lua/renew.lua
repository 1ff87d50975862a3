-- Renew a worker's leases, or hand them back. Returns the entries that it no longer holds.
-- include holding
local stream, group, worker, how = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local lost = {}
for index = 4, #ARGV do
  local entry = ARGV[index]
  local held = holding(stream, group, worker, entry)
  if not held then
    lost[#lost + 1] = entry
  elseif how == 'renew' then
    redis.call('XCLAIM', stream, group, worker, 0, entry, 'JUSTID')
  else
    -- Leased at the dawn of time, and not counted as an attempt.
    redis.call('XCLAIM', stream, group, 'nobody', 0, entry,
      'TIME', 1, 'RETRYCOUNT', held[4] - 1, 'JUSTID')
  end
end
return lost
