-- Delete a league. Its policies and its jobs stay.
-- include league
redis.call('HDEL', leagues, name)
redis.call('UNLINK', members, places, state, jobs)
return 1
