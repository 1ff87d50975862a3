-- For each stream: its length, how many entries no live worker holds, and how many milliseconds
-- the oldest of those has waited. In a stream without a group, every entry is waiting.
-- include now
local group, lease_ms = ARGV[1], ARGV[2]
local time = tonumber(now()) * 1000
local backlogs = {}
for index, stream in ipairs(KEYS) do
  local length = redis.call('XLEN', stream)
  local waiting, after, oldest = length, '-', nil
  local readers = length > 0 and redis.call('XINFO', 'GROUPS', stream)[1]
  if readers then
    local abandoned = redis.call('XPENDING', stream, group, 'IDLE', lease_ms, '-', '+', length)
    waiting, after = length - readers[6] + #abandoned, '(' .. readers[8]
    oldest = abandoned[1]
  end
  oldest = oldest or redis.call('XRANGE', stream, after, '+', 'COUNT', 1)[1]
  local lag = oldest and math.max(0, time - tonumber(string.match(oldest[1], '%d+'))) or 0
  backlogs[index] = {length, waiting, lag}
end
return backlogs
