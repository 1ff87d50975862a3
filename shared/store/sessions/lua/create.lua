-- Open a session, unless its id is taken or there is no room. Two more KEYS make it a fork.
-- include session
local request, plan, idle, limit = unpack(ARGV, 2)
local source, source_log = KEYS[7], KEYS[8]
local earlier = redis.call('HGET', record, 'request')
if earlier then return earlier == request and 'created' or 'conflict' end
if redis.call('ZCOUNT', sessions, now() * 1000, '+inf') >= tonumber(limit) then return 'full' end

local seq, live, form = 0, 0, ''
if source then
  seq, live, form, plan = unpack(redis.call('HMGET', source, 'seq', 'live', 'form', 'plan'))
  if not seq then return 'no source' end
  redis.call('COPY', source_log, log)
end
redis.call('HSET', record, 'request', request, 'plan', plan, 'idle', idle, 'owner', '', 'seq', seq,
  'begun', live, 'live', live, 'finished', 0, 'graded', 0, 'form', form)
keep_alive(idle, 0)
return 'created'
