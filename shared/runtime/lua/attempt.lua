-- Read the marks on a piece of work, each "ATTEMPT PROGRESS" under a worker's id. Returns the
-- number of the next attempt.
-- Every worker runs this when a job starts, so it reads only a sample of a large cluster's marks.
-- Work that kills most of its workers shows in any sample. A shard that kills only the worker that
-- leased it is found by the count of its leases.
-- include alive
local MOST_MARKS = 32
local marks, workers, progress = KEYS[1], KEYS[2], ARGV[1]
local all, failed = redis.call('HRANDFIELD', marks, MOST_MARKS, 'WITHVALUES'), 0
for index = 1, #all, 2 do
  local attempt, reached = string.match(all[index + 1], '(%d+) (%d+)')
  if reached == progress and not live_report(redis.call('HGET', workers, all[index])) then
    failed = math.max(failed, tonumber(attempt))
  end
end
return failed + 1
