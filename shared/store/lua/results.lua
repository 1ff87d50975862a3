-- Write to the result log of a job or a session. An entry's id is the number of episodes so far,
-- then the code of its event, so a reader can seek to any episode.
local EVENT_CODES = {episodes = '-0', summary = '-1', ['end'] = '-2'}

local function append_result(results, episodes_done, event, data)
  redis.call('XADD', results, episodes_done .. EVENT_CODES[event], 'event', event, 'data', data)
end
