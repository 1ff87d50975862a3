#!lua flags=allow-oom
-- Take an item off the list, unless it was listed again since it was taken.
-- include index
if redis.call('ZSCORE', pending, ARGV[1]) == ARGV[2] then redis.call('ZREM', pending, ARGV[1]) end
