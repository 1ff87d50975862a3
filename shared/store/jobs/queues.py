"""The two queues of leased work: jobs for graders, and each job's shards for env workers.

A queue is a stream with a consumer group. Work that is not renewed in time goes to another worker.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import JobStatus, Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.jobs.trajectories import Trajectories, too_large
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import SCRIPTS, ending, fail_job, run_job_script

RETURN_SECONDS = 2
Work = TypeVar("Work")


@dataclass
class Lease(Generic[Work]):
    id: bytes
    work: Work
    attempts: int
    """Counts this lease, and each earlier one on the same work that ran out."""


class Delivery(NamedTuple):
    """A played shard that is not yet committed."""

    id: bytes
    start: int
    data: bytes

    def outcomes(self) -> Outcomes:
        return wire.load(Outcomes, self.data)


class JobProgress(NamedTuple):
    """How many of a job's episodes are committed, and how many were offered to env workers."""

    done: int
    released: int


class StaleJob(Exception):
    """The job was cancelled, or another grader took it over, since this grader last read it."""


@dataclass
class Commit:
    """All that a grader changes in a job in one step."""

    before: JobProgress
    after: JobProgress
    steps: int
    summary: Mapping[str, Any]
    graded: Sequence[tuple[Delivery, Episodes]]
    shards: Sequence[Shard]
    """The shards to release to env workers."""
    plan: Plan | None
    """Only the first commit has it."""
    new_round: Round | None
    is_last: bool

    def __post_init__(self) -> None:
        # A grader builds a commit in a thread, so packing it here keeps the event loop free.
        self._arguments = (
            *self.before,
            *self.after,
            self.steps,
            wire.dump(self.plan) if self.plan else "",
            wire.pack({"format": wire.FORMAT, **self.summary}),
            wire.dump(self.new_round) if self.new_round else "",
            ending(JobStatus.DONE) if self.is_last else "",
            len(self.graded),
            *(part for d, each in self.graded for part in (d.id, each.stop, wire.dump(each))),
            *map(wire.dump, self.shards),
        )


class _LeasedQueue(Generic[Work]):
    def __init__(
        self, redis: RedisClient, stream: str, worker: str, decode: Callable[[bytes], Work]
    ) -> None:
        self._redis = redis
        self._stream = stream
        self._worker = worker
        self._decode = decode
        self.renewal_seconds = settings().lease_seconds / 4

    async def lease(self) -> Lease[Work] | None:
        return next(iter(await self.lease_many(1)), None)

    async def lease_many(self, most: int) -> list[Lease[Work]]:
        """Take work whose lease has run out, or else the next new entries. It does not wait."""
        try:
            found = await self._run("lease", int(settings().lease_seconds * 1000), most)
        except asyncio.CancelledError:
            await self.return_leases()  # Redis may have granted the leases already.
            raise
        return [Lease(entry, self._decode(data), attempts) for entry, data, attempts in found]

    async def renew(self, lease_ids: Collection[bytes]) -> set[bytes]:
        """Returns the ids of the leases that this worker has lost."""
        return set(await self._run("renew", *lease_ids)) if lease_ids else set()

    async def return_leases(self) -> None:
        """Free this worker's work for others now. If Redis is down, the leases run out instead."""
        attempt = asyncio.ensure_future(self._run("return_leases"))
        attempt.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([attempt], timeout=RETURN_SECONDS)

    async def _run(self, script: str, *args: Any) -> Any:
        stream = [self._stream]
        return await SCRIPTS.run(self._redis, script, stream, keys.GROUP, self._worker, *args)


class JobQueue(_LeasedQueue[str]):
    """A grader leases the id of an unfinished job, and commits its episodes until it ends."""

    def __init__(self, redis: RedisClient, worker: str) -> None:
        super().__init__(redis, keys.JOB_QUEUE, worker, bytes.decode)

    async def rounds(self, job_id: str) -> list[Round]:
        stored = await self._redis.call("LRANGE", keys.job(job_id).rounds, 0, -1)
        return [wire.load(Round, data) for data in stored]

    async def deliveries(self, job_id: str, done: int, after: Delivery | None) -> list[Delivery]:
        """The deliveries since `after`. Raises StaleJob if the job ended or moved past `done`."""
        job_keys = keys.job(job_id)
        entries, (stored_done, status) = await asyncio.gather(
            self._redis.call("XRANGE", job_keys.played, b"(" + after.id if after else "-", "+"),
            self._redis.call("HMGET", job_keys.record, "position", "status"),
        )
        if status != JobStatus.RUNNING.encode() or int(stored_done) != done:
            raise StaleJob
        return [Delivery(entry, int(start), data) for entry, (_, start, _, data) in entries]

    async def commit(self, job_id: str, commit: Commit) -> None:
        """Apply it whole, or raise StaleJob. So it is safe to send twice."""
        if not await run_job_script(
            self._redis, "commit", job_id, self._worker, *commit._arguments
        ):
            raise StaleJob


class ShardQueue(_LeasedQueue[Shard]):
    """An env worker leases a job's shards, and delivers their outcomes."""

    def __init__(self, redis: RedisClient, job_id: str, worker: str) -> None:
        super().__init__(redis, keys.job(job_id).shards, worker, partial(wire.load, Shard))
        self._job_id = job_id

    async def deliver(
        self, lease: Lease[Shard], outcomes: Outcomes, trajectories: Trajectories | None
    ) -> None:
        """Only a shard's first delivery counts, so it is safe to send twice.

        It fails the job if the job's trajectories would pass their size limit.
        """
        shard = (lease.id, lease.work.start, wire.dump(outcomes))
        limit = settings().max_record_bytes
        recorded = b"" if trajectories is None else wire.dump(trajectories)
        if await run_job_script(self._redis, "deliver", self._job_id, *shard, recorded, limit) < 0:
            await fail_job(self._redis, self._job_id, too_large(limit))
