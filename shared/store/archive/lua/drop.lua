#!lua flags=allow-oom
-- Drop the oldest copy of something archived, if the copies are over their limit. A copy younger
-- than `young_seconds` has a higher limit. Returns whether one was dropped.
-- include index
local limit, young_limit, young_seconds, placeholder = unpack(ARGV)
local packed = redis.call('LINDEX', recent, 0)
if not packed then return 0 end
local copy = cmsgpack.unpack(packed)
if now() - copy.time < tonumber(young_seconds) then limit = young_limit end
if tonumber(redis.call('HGET', archive, 'recent_bytes')) <= tonumber(limit) then return 0 end
redis.call('LPOP', recent)
redis.call('HINCRBY', archive, 'recent_bytes', '-' .. copy.bytes)

-- The same id may have been deleted and made anew, but then its path is another.
if copy.kind == 'policy' then
  local file = redis.call('HGET', policy_files, copy.id)
  if file and cmsgpack.unpack(file).path == copy.path then redis.call('UNLINK', copy.keys[1]) end
  return 1
end
local record, results = unpack(copy.keys)
if redis.call('HGET', record, 'folder') ~= copy.path then return 1 end
if copy.stop ~= '' then
  redis.call('XTRIM', results, 'MINID', copy.stop .. '-1')
else
  redis.call('UNLINK', unpack(copy.keys, 2))
  redis.call('HDEL', record, 'plan', 'summary')
  redis.call('HSET', record, 'request', placeholder)
end
return 1
