"""The result log of a job or a session. Everything that reads committed episodes comes here."""

from collections.abc import AsyncIterator, Sequence

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.episodes import Episodes
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.trajectories import Trajectories
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys

ENTRIES_PER_READ = 8


class ResultLog:
    """Scripts write the log, through `results.lua`, in the same step as the rest of a commit."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    async def episodes(self, log_id: str, start: int, stop: int) -> AsyncIterator[Episodes]:
        """The committed batches that hold episodes `start` to `stop` of a job or a session.

        The first and the last batch may also hold episodes outside that range.
        """
        stream = keys.job(log_id).results
        while start < stop:
            count = 1 if stop - start == 1 else ENTRIES_PER_READ
            entries = await self._redis.call("XRANGE", stream, start + 1, "+", "COUNT", count)
            batches = [data for _, (_, event, _, data) in entries if event == b"episodes"]
            if not batches:
                raise _gone(log_id)
            for data in batches:
                if start < stop:
                    episodes = wire.load(Episodes, data)
                    start = episodes.stop
                    yield episodes

    async def trajectories(self, job_id: str, starts: Sequence[int]) -> AsyncIterator[Trajectories]:
        """What was recorded for each of the committed shards that begin at `starts`."""
        async with self._redis.connection() as bulk:
            stored = await bulk.call("HMGET", keys.job(job_id).trajectories, *starts)
        if None in stored:
            raise _gone(job_id)
        while stored:  # Each is dropped once it is decoded, to save memory.
            yield wire.load(Trajectories, stored.pop(0))


def _gone(log_id: str) -> ScrimmageError:
    return ScrimmageError("unknown_run", f"Run {log_id} is no longer stored.", 404)
