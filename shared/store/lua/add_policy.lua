-- Store a policy whose weights are staged, or were stored before. An earlier record stays.
-- Returns 1 if the policy is new, 0 if it is not, and -1 if its weights are needed and are missing.
-- include now
-- include archive
local policies, weights, staged, written, archive, pending = unpack(KEYS)
local id, record, size = unpack(ARGV)
local is_whole = redis.call('GETDEL', written) == size
if redis.call('HEXISTS', policies, id) == 1 then
  redis.call('UNLINK', staged)
  return 0
end
if not is_whole then return -1 end
redis.call('RENAME', staged, weights)
redis.call('PERSIST', weights)
redis.call('HSET', policies, id, record)
enlist(archive, pending, 'policy', id)
return 1
