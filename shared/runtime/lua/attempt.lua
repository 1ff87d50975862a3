-- Read the marks on a piece of work, each "ATTEMPT PROGRESS" under a worker's id. Returns the
-- number of the next attempt, and whether another live worker is at it.
-- include now
local marks, workers, own, progress = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local all, failed, taken = redis.call('HGETALL', marks), 0, 0
for index = 1, #all, 2 do
  local heartbeat = redis.call('HGET', workers, all[index])
  local attempt, reached = string.match(all[index + 1], '(%d+) (%d+)')
  if heartbeat and tonumber(string.match(heartbeat, '%S+')) >= tonumber(now()) then
    if all[index] ~= own then taken = 1 end
  elseif reached == progress then
    failed = math.max(failed, tonumber(attempt))
  end
end
return {failed + 1, taken}
