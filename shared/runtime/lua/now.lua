-- Seconds on the store's clock, the only one that all workers share.
local function now()
  local time = redis.call('TIME')
  return string.format('%d.%06d', time[1], time[2])
end
