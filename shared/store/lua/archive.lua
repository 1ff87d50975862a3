-- Ask for a job or a policy to be archived, if this store has an archive.
local function enlist(archive, pending, kind, id)
  if redis.call('EXISTS', archive) == 1 then
    redis.call('ZADD', pending, now(), kind .. ':' .. id)
  end
end
