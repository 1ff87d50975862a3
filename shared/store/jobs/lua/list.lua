-- A page of jobs, newest first, from before a time. It unlists those whose records have expired.
-- Returns the time now, where the next page starts, and each job's id with the named fields.
-- include now
local all_jobs, prefix, before, count = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
local page = redis.call('ZRANGE', all_jobs, before, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count)
local last = #page == count and redis.call('ZSCORE', all_jobs, page[count])
local rows = {}
for _, id in ipairs(page) do
  local fields = redis.call('HMGET', prefix .. id, unpack(ARGV, 4))
  if fields[1] then rows[#rows + 1] = {id, fields} else redis.call('ZREM', all_jobs, id) end
end
return {now(), last, rows}
