-- Return the reports of all live workers, and forget the workers whose heartbeats have expired.
-- include alive
local workers, groups = KEYS[1], KEYS[2]
local all, reports, expired = redis.call('HGETALL', workers), {}, {}
for index = 1, #all, 2 do
  local report = live_report(all[index + 1])
  if report then
    reports[#reports + 1] = report
  else
    expired[all[index]] = true
    redis.call('HDEL', workers, all[index])
  end
end
if next(expired) then
  for _, entry in ipairs(redis.call('ZRANGE', groups, 0, -1)) do
    if expired[worker_in(entry)] then redis.call('ZREM', groups, entry) end
  end
end
return reports
