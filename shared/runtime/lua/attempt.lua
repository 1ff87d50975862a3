-- Read the marks on a piece of work, each "ATTEMPT PROGRESS" under a worker's id. Returns the
-- number of the next attempt.
-- include alive
local marks, workers, progress = KEYS[1], KEYS[2], ARGV[1]
local all, failed = redis.call('HGETALL', marks), 0
for index = 1, #all, 2 do
  local attempt, reached = string.match(all[index + 1], '(%d+) (%d+)')
  if reached == progress and not live_report(redis.call('HGET', workers, all[index])) then
    failed = math.max(failed, tonumber(attempt))
  end
end
return failed + 1
