-- Delete a session, with its log and its results.
-- include session
redis.call('UNLINK', record, log, played, results)
redis.call('ZREM', sessions, id)
redis.call('SREM', ungraded, id)
