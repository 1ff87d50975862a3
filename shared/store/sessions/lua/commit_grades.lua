-- Replace the first `count` of a session's played entries with graded episodes and a summary.
-- Returns 0, having changed nothing, if another grader was quicker.
-- include session
-- include results
local from, to, count, episodes, summary = unpack(ARGV, 2)
local graded, deadline = unpack(redis.call('HMGET', record, 'graded', 'deadline'))
if graded ~= from then return 0 end
append_result(results, to, 'episodes', episodes)
redis.call('PEXPIREAT', results, deadline)
redis.call('HSET', record, 'graded', to, 'summary', summary)
redis.call('LTRIM', played, count, -1)
if redis.call('EXISTS', played) == 0 then redis.call('SREM', ungraded, id) end
return 1
