-- A grader's whole step on a job: commit episodes, publish the summary, release shards, and
-- perhaps finish. Returns 0, having changed nothing, unless the job is as this grader left it.
-- include job
-- include holding
local worker, from, to, released_from, released_to, steps, plan, summary, round, ending, count =
  unpack(ARGV, 3, 13)
if not unfinished() then return 0 end
local entry, position, released, status =
  unpack(redis.call('HMGET', record, 'entry', 'position', 'released', 'status'))
if position ~= from or released ~= released_from or not holding(queue, group, worker, entry) then
  return 0
end

redis.call('HSET', record, 'position', to, 'released', released_to, 'steps', steps,
  'summary', summary)
if status == 'queued' then
  local started = now()
  redis.call('HSET', record, 'status', 'running', 'started', started, 'plan', plan)
  redis.call('XGROUP', 'CREATE', shards, group, 0, 'MKSTREAM')
  redis.call('ZADD', playing, started, id)
end
if round ~= '' then redis.call('RPUSH', rounds, round) end

local first_shard = 14 + 3 * count
for index = 14, first_shard - 1, 3 do
  local played_entry, stop, episodes = unpack(ARGV, index, index + 2)
  redis.call('XDEL', played, played_entry)
  redis.call('XADD', results, stop .. '-0', 'event', 'episodes', 'data', episodes)
end
if to ~= from or status == 'queued' then
  redis.call('XDEL', results, from .. '-1')
  redis.call('XADD', results, to .. '-1', 'event', 'summary', 'data', summary)
  ring(gateway_bell, id)
end

for index = first_shard, #ARGV do redis.call('XADD', shards, '*', 'shard', ARGV[index]) end
if first_shard <= #ARGV then ring(env_bell, id) end
if ending ~= '' then finish('done', ending) end
return 1
