-- Queue a job, unless its id is taken or the queue is full.
-- include job
local kind, request, plan, keep, limit, population, listing = unpack(ARGV, 3)
local earlier = redis.call('HGET', record, 'request')
if earlier then return earlier == request and 'created' or 'conflict' end
if redis.call('XLEN', queue) >= tonumber(limit) then return 'full' end

local created = now()
redis.call('HSET', record, 'kind', kind, 'request', request, 'plan', plan, 'keep', keep,
  'status', 'queued', 'created', created, 'position', 0, 'released', 0, 'steps', 0,
  'listing', listing)
if population ~= '' then redis.call('SET', weights, population) end
if redis.call('EXISTS', queue) == 0 then
  redis.call('XGROUP', 'CREATE', queue, group, 0, 'MKSTREAM')
end
redis.call('HSET', record, 'entry', redis.call('XADD', queue, '*', 'job', id))
redis.call('ZADD', all_jobs, created, id)
notify(graders, 'new')
return 'created'
