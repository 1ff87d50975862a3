-- Replace the first `count` of a session's played entries with graded episodes and a summary.
-- With a `first_row`, it drops the rows before that, and keeps the totals that replace them.
-- Returns 0, having changed nothing, if another grader was quicker.
-- include session
-- include results
local from, to, count, episodes, summary, first_row, totals = unpack(ARGV, 2)
local graded, deadline = unpack(redis.call('HMGET', record, 'graded', 'deadline'))
if graded ~= from then return 0 end
append_result(results, to, 'episodes', episodes)
if first_row then
  append_result(results, to, 'summary', totals)
  redis.call('XTRIM', results, 'MINID', string.format('%d', first_row + 1))
  redis.call('HSET', record, 'first_row', first_row, 'totals', to .. EVENT_CODES.summary)
end
redis.call('PEXPIREAT', results, deadline)
redis.call('HSET', record, 'graded', to, 'summary', summary)
redis.call('LTRIM', played, count, -1)
if redis.call('EXISTS', played) == 0 then redis.call('SREM', ungraded, id) end
return 1
