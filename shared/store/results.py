"""The result log of a job or a session. Everything that reads committed episodes comes here."""

from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.trajectories import Trajectories
from scrimmage.shared.contracts.messages.archive import JobFiles
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store import keys
from scrimmage.shared.store.archive.client import ArchiveClient

ENTRIES_PER_READ = 8


class ResultLog:
    """Reads jobs' and sessions' results. Commits write them, through `results.lua`."""

    def __init__(self, node: Node) -> None:
        self._redis = node.store
        self._archive = ArchiveClient(node)

    async def episodes(self, log_id: str, start: int, stop: int) -> AsyncIterator[Episodes]:
        """The committed batches that hold episodes `start` to `stop` of a job or a session.

        The first and the last batch may also hold episodes outside that range.
        """
        stream = keys.job(log_id).results
        while start < stop:
            count = 1 if stop - start == 1 else ENTRIES_PER_READ
            entries = await self._redis.call("XRANGE", stream, start + 1, "+", "COUNT", count)
            stored = [data for _, (_, event, _, data) in entries if event == b"episodes"]
            batches = [wire.load(Episodes, data) for data in stored]
            if not batches or batches[0].start > start:
                batches = await self._archived_episodes(log_id, start, stop)
            for episodes in batches:
                if start < stop:
                    start = episodes.stop
                    yield episodes

    async def trajectories(self, job_id: str, starts: Sequence[int]) -> AsyncIterator[Trajectories]:
        """What was recorded for each of the committed shards that begin at `starts`."""
        stored = await self.fields(job_id, "trajectories", list(map(str, starts)))
        if None in stored:
            raise _gone(job_id)
        while stored:  # Each is dropped once it is decoded, to save memory.
            yield wire.load(Trajectories, stored.pop(0))

    async def fields(self, job_id: str, name: str, fields: Sequence[str]) -> list[Any]:
        """Values in one of a job's `JOB_HASHES`, with None for each that it lacks."""
        job_keys = keys.job(job_id)
        async with self._redis.connection() as bulk:
            stored = await bulk.call("HMGET", getattr(job_keys, name), *fields)
        if None in stored and (data := await self._redis.call("HGET", job_keys.record, "files")):
            for file in wire.load(JobFiles, data).hashes:
                if file.path.endswith(f"/{name}.msgpack"):
                    return list(map(wire.unpack(await self._archive.read(file)).get, fields))
        return stored

    async def _archived_episodes(self, job_id: str, start: int, stop: int) -> list[Episodes]:
        files = await self._files(job_id)
        if start >= files.stop:
            raise _gone(job_id)
        file = files.episodes[bisect_right(files.stops, start)]
        try:
            stored = await self._archive.episodes(file, start, stop)
        except ScrimmageError:
            await self._files(job_id)  # If the job was deleted meanwhile, that is the cause.
            raise
        return [wire.load(Episodes, data) for data in stored]

    async def _files(self, job_id: str) -> JobFiles:
        if (data := await self._redis.call("HGET", keys.job(job_id).record, "files")) is None:
            raise _gone(job_id)
        return wire.load(JobFiles, data)


def _gone(log_id: str) -> ScrimmageError:
    return ScrimmageError("unknown_run", f"Run {log_id} is no longer stored.", 404)
