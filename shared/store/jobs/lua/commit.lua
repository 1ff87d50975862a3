-- Apply a `Commit`: log episodes and the summary, release shards, and perhaps end the job.
-- Returns 0 and changes nothing if the grader has lost its lease, or the job's counts have moved.
-- include job
local worker, done_before, released_before, done, released, steps, plan, summary, round, ending,
  count = unpack(ARGV, 3, 13)
if not unfinished() then return 0 end
local entry, stored_done, stored_released, status =
  unpack(redis.call('HMGET', record, 'entry', 'position', 'released', 'status'))
if stored_done ~= done_before or stored_released ~= released_before then return 0 end
if not holds(queue, group, worker, entry) then return 0 end

redis.call('HSET', record, 'position', done, 'released', released, 'steps', steps,
  'summary', summary)
if status == 'queued' then
  local started = now()
  redis.call('HSET', record, 'status', 'running', 'started', started, 'plan', plan)
  redis.call('XGROUP', 'CREATE', shards, group, 0, 'MKSTREAM')
  redis.call('ZADD', running, started, id)
end
if round ~= '' then redis.call('RPUSH', rounds, round) end

local first_shard = 14 + 3 * count
for index = 14, first_shard - 1, 3 do
  local delivery, stop, episodes = unpack(ARGV, index, index + 2)
  redis.call('XDEL', played, delivery)
  append_result(results, stop, 'episodes', episodes)
end
if done ~= done_before or status == 'queued' then
  redis.call('XDEL', results, done_before .. EVENT_CODES.summary)
  append_result(results, done, 'summary', summary)
  notify(gateways, id)
end

for index = first_shard, #ARGV do redis.call('XADD', shards, '*', 'shard', ARGV[index]) end
if first_shard <= #ARGV then notify(env_workers, id) end
if ending ~= '' then finish('done', ending) end
return 1
