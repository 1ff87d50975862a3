-- Unlist the expired sessions, whose own keys Redis has deleted. Returns those left to grade.
-- include now
local sessions, ungraded = unpack(KEYS)
for _, id in ipairs(redis.call('ZRANGE', sessions, 0, now() * 1000 - 1, 'BYSCORE')) do
  redis.call('ZREM', sessions, id)
  redis.call('SREM', ungraded, id)
end
return redis.call('SMEMBERS', ungraded)
