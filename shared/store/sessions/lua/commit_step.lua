-- Log a session's reset or step, queue its finished episodes, and only then send its reply.
-- Returns 0, having changed nothing, unless the session is as this worker left it.
-- With no entry, or one that is logged already, it only makes that check and sends the reply.
-- include session
local inbox = KEYS[7]
local worker, seq, reply, publish, inbox_seconds, entry, oldest, episodes = unpack(ARGV, 2, 9)
local owner, logged, idle, deadline =
  unpack(redis.call('HMGET', record, 'owner', 'seq', 'idle', 'deadline'))
if owner ~= worker or not (logged == seq or (entry and logged + 1 == tonumber(seq))) then
  return 0
end

deadline = keep_alive(idle, deadline)
if logged ~= seq then
  redis.call('XADD', log, 'MINID', oldest, seq .. '-0', 'entry', entry)
  redis.call('HSET', record, 'seq', seq, unpack(ARGV, 10))
  if seq == '1' then redis.call('PEXPIREAT', log, deadline) end
  if episodes ~= '' and redis.call('RPUSH', played, episodes) == 1 then
    redis.call('PEXPIREAT', played, deadline)
    redis.call('SADD', ungraded, id)
  end
end
local heard = publish == '1' and redis.pcall('PUBLISH', inbox, reply)
if type(heard) ~= 'number' or heard == 0 then
  redis.call('XADD', inbox, '*', 'data', reply)
  redis.call('EXPIRE', inbox, inbox_seconds)
end
return 1
