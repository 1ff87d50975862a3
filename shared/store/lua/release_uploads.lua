#!lua flags=allow-oom
-- End one upload's hold on each policy. The time of its end stays, for a prune that began earlier.
-- include now
local moment = now()
for _, holds in ipairs(KEYS) do
  for _, holder in ipairs(redis.call('ZRANGE', holds, '(' .. moment, '+inf', 'BYSCORE')) do
    if string.find(holder, '^upload:') then
      redis.call('ZADD', holds, moment, holder)
      break
    end
  end
end
