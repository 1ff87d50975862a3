#!lua flags=allow-oom
-- Delete a policy with its names. Its file, if it has one, is left for a grader to remove.
-- Returns 0, and deletes nothing, if the policy has been held since the time `unheld_since`.
local policies, names, files, weights, trash, holds = unpack(KEYS)
local id, unheld_since = unpack(ARGV)
if redis.call('ZCOUNT', holds, unheld_since, '+inf') > 0 then return 0 end
local named = redis.call('HGETALL', names)
for index = 1, #named, 2 do
  if named[index + 1] == id then redis.call('HDEL', names, named[index]) end
end
local file = redis.call('HGET', files, id)
if file then redis.call('ZADD', trash, 0, cmsgpack.unpack(file).path) end
redis.call('HDEL', files, id)
redis.call('HDEL', policies, id)
redis.call('UNLINK', weights, holds)
return 1
