-- Record a worker's heartbeat, if one is given, delete the expired ones, and return the rest.
-- include now
local workers, worker, seconds, report = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local time = tonumber(now())
if worker then
  -- A full store refuses this write, which must not make live workers look dead. A script that has
  -- already made a write that frees memory is let through.
  redis.call('HDEL', workers, worker)
  redis.call('HSET', workers, worker, string.format('%.3f ', time + seconds) .. report)
end
local live = {}
local all = redis.call('HGETALL', workers)
for index = 1, #all, 2 do
  local space = string.find(all[index + 1], ' ', 1, true)
  if tonumber(string.sub(all[index + 1], 1, space - 1)) < time then
    redis.call('HDEL', workers, all[index])
  else
    live[#live + 1] = string.sub(all[index + 1], space + 1)
  end
end
return live
