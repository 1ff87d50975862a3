#!lua flags=allow-oom
-- List items for archiving. Those that are listed already keep their turn.
-- include index
for _, item in ipairs(ARGV) do redis.call('ZADD', pending, 'NX', now(), item) end
