"""Which jobs have played a pairing, so that a later job can reuse their episodes."""

import asyncio
from collections.abc import Collection

from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys

JOBS_KEPT = 4
KEEP_SECONDS = 90 * 24 * 3600


class PlayedIndex:
    """The jobs that last played each pairing. A reader must check that they exist and match."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    async def enter(self, job_id: str, digests: Collection[str]) -> list[str]:
        """Note that a job plays these pairings. Returns the others that did, newest first."""
        lists = await asyncio.gather(*(self._enter(job_id, keys.played(d)) for d in digests))
        return _newest_first(lists)

    async def jobs(self, digests: Collection[str]) -> list[str]:
        """The jobs that have played any of these pairings, newest first."""
        calls = (self._redis.call("LRANGE", keys.played(digest), 0, -1) for digest in digests)
        return _newest_first(await asyncio.gather(*calls))

    async def _enter(self, job_id: str, key: str) -> list[bytes]:
        _, earlier, *_ = await asyncio.gather(
            self._redis.call("LREM", key, 0, job_id),
            self._redis.call("LRANGE", key, 0, -1),
            self._redis.call("LPUSH", key, job_id),
            self._redis.call("LTRIM", key, 0, JOBS_KEPT - 1),
            self._redis.call("EXPIRE", key, KEEP_SECONDS),
        )
        return earlier


def _newest_first(lists: list[list[bytes]]) -> list[str]:
    ranked = sorted((place, job_id) for ids in lists for place, job_id in enumerate(ids))
    return list(dict.fromkeys(job_id.decode() for _, job_id in ranked))
