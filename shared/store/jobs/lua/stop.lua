-- Cancel or fail a job if it is unfinished, and then delete it if asked to.
-- include job
local status, ending, delete = unpack(ARGV, 3)
if redis.call('EXISTS', record) == 0 then return end
if unfinished() then finish(status, ending) end
if delete == '1' then
  local folder = redis.call('HGET', record, 'folder')
  redis.call('UNLINK', record, rounds, results, trajectories, replies)
  redis.call('ZREM', all_jobs, id)
  if folder then redis.call('ZADD', trash, 0, folder) end
end
