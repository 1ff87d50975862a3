-- Return the logged reply to a question, and first log this one if there is none.
-- Returns 0 if the job or session has ended, and nil if nothing is logged or given.
local replies, job, session = unpack(KEYS)
local field, question, reply = unpack(ARGV)
local session_lifetime = redis.call('PTTL', session)
if redis.call('HGET', job, 'status') ~= 'running' and session_lifetime == -2 then return 0 end
local logged = redis.call('HGET', replies, field)
if logged and logged:sub(1, #question) == question then return logged end
if reply == '' then return end
redis.call('HSET', replies, field, question .. reply)
if session_lifetime > 0 then redis.call('PEXPIRE', replies, session_lifetime) end
return question .. reply
