#!lua flags=allow-oom
-- Keep a field that was worked out from a job's record, unless that job has since been deleted.
local record, created, field, value = KEYS[1], unpack(ARGV)
if redis.call('HGET', record, 'created') == created then redis.call('HSET', record, field, value) end
