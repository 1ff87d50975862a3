-- Whether another live worker has a mark on a piece of work. It reads only as far as the first.
-- include alive
local marks, workers, own = KEYS[1], KEYS[2], ARGV[1]
local cursor, page = '0', nil
repeat
  cursor, page = unpack(redis.call('HSCAN', marks, cursor))
  for index = 1, #page, 2 do
    if page[index] ~= own and live_report(redis.call('HGET', workers, page[index])) then return 1 end
  end
until cursor == '0'
return 0
