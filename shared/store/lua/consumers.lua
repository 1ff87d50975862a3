-- Redis lists a consumer for ever. One that holds nothing loses nothing by being dropped.
local function drop_idle_consumers(stream, group)
  for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    if consumer[4] == 0 then redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer[2]) end
  end
end
