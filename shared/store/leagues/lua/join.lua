-- Add the new members. Returns a serial number and each member's place, or {0} if it is full.
-- ARGV[4] is the league's record if its anchor changes, and else empty.
-- include league
local size = redis.call('LLEN', members)
for index = 5, #ARGV, 2 do size = size + 1 - redis.call('HEXISTS', places, ARGV[index]) end
if size > tonumber(ARGV[3]) then return {0} end

if ARGV[4] ~= '' then redis.call('HSET', leagues, name, ARGV[4]) end
local reply = {redis.call('HINCRBY', state, 'admitted', 1)}
for index = 5, #ARGV, 2 do
  local place = redis.call('HGET', places, ARGV[index])
  if not place then
    place = redis.call('RPUSH', members, ARGV[index + 1]) - 1
    redis.call('HSET', places, ARGV[index], place)
  end
  reply[#reply + 1] = tonumber(place)
end
return reply
