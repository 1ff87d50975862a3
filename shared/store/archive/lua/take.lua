#!lua flags=allow-oom
-- Take the next item to archive, and put it off, so that it comes again if this grader stops.
-- include index
local due, retry_seconds = ARGV[1] == '' and now() or ARGV[1], tonumber(ARGV[2])
local item = redis.call('ZRANGE', pending, '-inf', due, 'BYSCORE', 'LIMIT', 0, 1)[1]
if not item then return nil end
redis.call('ZADD', pending, string.format('%.6f', now() + retry_seconds), item)
return {item, redis.call('ZSCORE', pending, item)}
