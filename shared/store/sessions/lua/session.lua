-- What the scripts that change a session share. Their KEYS come from `SessionStore._run`.
-- include now
local record, log, played, results, sessions, ungraded = unpack(KEYS)
local id = ARGV[1]

-- Keep the session for `idle` more milliseconds, and return its deadline. That is set one second
-- later, so that a busy session need not move it at every step.
local function keep_alive(idle, deadline)
  local due = math.floor(now() * 1000) + idle
  if due <= tonumber(deadline) then return deadline end
  deadline = string.format('%d', due + 1000)
  redis.call('HSET', record, 'deadline', deadline)
  redis.call('ZADD', sessions, deadline, id)
  for _, key in ipairs({record, log, played, results}) do redis.call('PEXPIREAT', key, deadline) end
  return deadline
end
