-- The report in a stored heartbeat, which is "EXPIRY REPORT", or nil if it has expired.
-- include now
local started = tonumber(now())
local function live_report(heartbeat)
  if not heartbeat then return nil end
  local space = string.find(heartbeat, ' ', 1, true)
  if tonumber(string.sub(heartbeat, 1, space - 1)) < started then return nil end
  return string.sub(heartbeat, space + 1)
end

-- The worker's id in an entry of the index of groups, which is "GROUP\nID".
local function worker_in(entry)
  return string.match(entry, '\n(%w+)$')
end
