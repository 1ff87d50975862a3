-- Included by every script that changes a job. `run_job_script` gives the KEYS and two ARGV.
-- include now
-- include consumers
-- include results
-- include archive
local record, rounds, shards, played, results, trajectories, replies, weights,
  all_jobs, queue, running, env_workers, graders, gateways, archive, pending, trash = unpack(KEYS)
local id, group = ARGV[1], ARGV[2]

local function notify(role, topic)
  redis.call('XADD', role, 'MAXLEN', '~', 100, '*', 'job', topic)
end

local function unfinished()
  local status = redis.call('HGET', record, 'status')
  return status == 'queued' or status == 'running'
end

-- End the job: drop all work that remains, and close its results with the one `end` entry.
local function finish(status, ending)
  local entry, done, keep = unpack(redis.call('HMGET', record, 'entry', 'position', 'keep'))
  redis.call('UNLINK', shards, played, weights)
  redis.call('HDEL', record, 'league_history')
  redis.call('ZREM', running, id)
  redis.call('XACK', queue, group, entry)
  redis.call('XDEL', queue, entry)
  drop_idle_consumers(queue, group)
  redis.call('HSET', record, 'status', status, 'finished', now(), 'ending', ending)
  append_result(results, done, 'end', ending)
  -- A job that is kept for an hour or less is not worth archiving.
  if keep == '' or tonumber(keep) > 3600 * 1000 then enlist(archive, pending, 'job', id) end
  if keep ~= '' then
    local folder = redis.call('HGET', record, 'folder')
    if folder then redis.call('ZADD', trash, now() + keep / 1000, folder) end
    for _, key in ipairs({record, rounds, results, trajectories, replies}) do
      redis.call('PEXPIRE', key, keep)
    end
  end
  notify(env_workers, id)
  notify(graders, id)
  notify(gateways, id)
end
