-- Included by the archive's scripts. They run in a full store too, since they make room in it.
-- include now
local archive, pending, recent, trash, policies, policy_files = unpack(KEYS)
local own_keys = {unpack(KEYS, 7)}

-- Remember what Redis still holds of something that is archived, so that `drop.lua` frees it later.
local function keep_recent(copy)
  copy.time = tonumber(now())
  redis.call('RPUSH', recent, cmsgpack.pack(copy))
  redis.call('HINCRBY', archive, 'recent_bytes', copy.bytes)
end
