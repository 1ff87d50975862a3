-- Return the reports of a group's live workers, in the order of their ids, up to `most` of them.
-- include alive
local workers, groups, from, to, most = KEYS[1], KEYS[2], ARGV[1], ARGV[2], tonumber(ARGV[3])
local reports = {}
while #reports < most do
  local entries = redis.call('ZRANGEBYLEX', groups, from, to, 'LIMIT', 0, most - #reports)
  if #entries == 0 then break end
  for _, entry in ipairs(entries) do
    reports[#reports + 1] = live_report(redis.call('HGET', workers, worker_in(entry)))
  end
  from = '(' .. entries[#entries]
end
return reports
