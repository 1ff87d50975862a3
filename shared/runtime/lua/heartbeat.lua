-- Record a worker's heartbeat and its entries in the index of groups. Returns the size of one group.
-- include now
local workers, groups = KEYS[1], KEYS[2]
local worker, seconds, report, counted_from, counted_to = unpack(ARGV, 1, 5)
-- A full store refuses these writes, which must not make live workers look dead. A script that has
-- already made a write that frees memory is let through.
redis.call('HDEL', workers, worker)
redis.call('HSET', workers, worker, string.format('%.3f ', now() + seconds) .. report)
local scored = {}
for index = 6, #ARGV do
  scored[#scored + 1] = '0'
  scored[#scored + 1] = ARGV[index]
end
redis.call('ZADD', groups, unpack(scored))
return redis.call('ZLEXCOUNT', groups, counted_from, counted_to)
