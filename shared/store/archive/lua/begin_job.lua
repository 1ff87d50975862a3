#!lua flags=allow-oom
-- Name a job's folder before anything is written there, so that its end removes the folder.
-- include index
local record, created, folder = own_keys[1], ARGV[1], ARGV[2]
if redis.call('HGET', record, 'created') ~= created then return 0 end
redis.call('HSET', record, 'folder', folder)
local expiry = redis.call('PEXPIRETIME', record)
if expiry > 0 then redis.call('ZADD', trash, expiry / 1000, folder) end
return 1
