#!lua flags=allow-oom
-- Record that a policy's weights are archived, or discard the file if the policy was deleted.
-- include index
local id, created, path, file, bytes = unpack(ARGV)
local record = redis.call('HGET', policies, id)
if not record or cmsgpack.unpack(record).created ~= created then
  redis.call('ZADD', trash, 0, path)
elseif redis.call('HSETNX', policy_files, id, file) == 1 then
  keep_recent({kind = 'policy', keys = own_keys, id = id, path = path, bytes = bytes})
end
