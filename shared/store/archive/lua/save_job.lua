#!lua flags=allow-oom
-- Record that more of a job is archived. Returns 0 if it is gone, or another grader was first.
-- `stop` is how many episodes are archived, or empty if the whole job is.
-- include index
local folder, before, files, bytes, stop, listing, played = unpack(ARGV)
local record = own_keys[1]
local stored_folder, stored = unpack(redis.call('HMGET', record, 'folder', 'files'))
if stored_folder ~= folder then
  redis.call('ZADD', trash, 0, folder)
  return 0
end
if (stored or '') ~= before then return 0 end
redis.call('HSET', record, 'files', files)
if stop == '' then redis.call('HSET', record, 'listing', listing, 'played', played) end
keep_recent({kind = 'job', keys = own_keys, path = folder, stop = stop, bytes = bytes})
return 1
