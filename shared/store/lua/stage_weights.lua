-- Write the next piece of a policy's weights. Returns 0 if the pieces before it were lost.
-- The whole value is made at once, since Redis would copy one that grows.
local staged, written = unpack(KEYS)
local offset, piece, size, seconds = tonumber(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
if tonumber(redis.call('GET', written) or 0) < offset then return 0 end
if offset == 0 then redis.call('SETRANGE', staged, size - 1, '\0') end
redis.call('SETRANGE', staged, offset, piece)
redis.call('SET', written, offset + #piece, 'EX', seconds)
redis.call('EXPIRE', staged, seconds + 1)
return 1
