-- Included by every script that changes a league. It returns nil if the league was deleted.
local leagues, members, places, state, jobs = unpack(KEYS)
local name, id = ARGV[1], ARGV[2]
local record = redis.call('HGET', leagues, name)
if not record or cmsgpack.unpack(record).id ~= id then return nil end
