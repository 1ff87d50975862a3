-- What the scripts that change a job share. Their KEYS come from `Jobs.run_script`.
-- include now
-- include consumers
local record, rounds, shards, played, results, trajectories, weights,
  all_jobs, queue, playing, env_bell, grader_bell, gateway_bell = unpack(KEYS)
local id, group = ARGV[1], ARGV[2]

local function ring(bell, topic)
  redis.call('XADD', bell, 'MAXLEN', '~', 100, '*', 'job', topic)
end

local function unfinished()
  local status = redis.call('HGET', record, 'status')
  return status == 'queued' or status == 'running'
end

-- End the job: drop all work that remains, and close its results with the one `end` entry.
local function finish(status, ending)
  local entry, position, keep = unpack(redis.call('HMGET', record, 'entry', 'position', 'keep'))
  redis.call('UNLINK', shards, played, weights)
  redis.call('ZREM', playing, id)
  redis.call('XACK', queue, group, entry)
  redis.call('XDEL', queue, entry)
  drop_idle_consumers(queue, group)
  redis.call('HSET', record, 'status', status, 'finished', now(), 'ending', ending)
  redis.call('XADD', results, position .. '-2', 'event', 'end', 'data', ending)
  if keep ~= '' then
    for _, key in ipairs({record, rounds, results, trajectories}) do
      redis.call('PEXPIRE', key, keep)
    end
  end
  ring(env_bell, id)
  ring(grader_bell, id)
  ring(gateway_bell, id)
end
