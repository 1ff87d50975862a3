#!lua flags=allow-oom
-- Set a field of the archive's state, unless it is set. Returns its value.
-- include index
redis.call('HSETNX', archive, ARGV[1], ARGV[2])
return redis.call('HGET', archive, ARGV[1])
