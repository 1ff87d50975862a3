"""One worker's part in one job: lease shards, keep full batches in flight, deliver outcomes."""

import asyncio
import math
import time
from collections.abc import Callable

from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.services.env.runs.recorder import Recorder
from scrimmage.services.env.runs.slots import MAX_LEASES, ShardBuffer, SlotAllocator
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages import Outcomes, Shard
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.contracts.trajectories import Trajectories
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import (
    Tasks,
    forever,
    retry_unavailable,
    run_until_first,
    wait_or_timeout,
)
from scrimmage.shared.store.jobs.queues import Lease, ShardQueue

BATCH_BYTES = 2**22
QUICK_BATCH = 16384
FOREIGN_SLOTS = 256
SIMULATIONS_PER_BATCH = 100_000
REFILL_DELAY = 0.5
"""Refilling a child's slots costs a call, so it waits until they have missed this many batches."""
MAX_ATTEMPTS = 10
"""If this many workers die while they play a shard, the shard is blamed and its job fails."""
IDLE_SECONDS = 1.0
"""How long an idle runner keeps its environment, in case another round follows."""


def batches_in_flight(plan: Plan) -> int:
    """With two, one is stepped while the policy service answers the other.

    A light environment has one: halving its batch would cost more than the wait does.
    """
    return 2 if plan.uses_networks and not plan.light else 1


def batch_size(plan: Plan) -> int:
    width, dtype = plan.spec.observation_row
    row_bytes = width * dtype.itemsize + max(policy.state_bytes for policy in plan.policies)
    quick = plan.spec.builtin and (plan.quick or plan.simulations)
    size = min(
        plan.spec.max_slots or (QUICK_BATCH if quick else FOREIGN_SLOTS // batches_in_flight(plan)),
        BATCH_BYTES // (max(row_bytes, 1) * len(plan.spec.seat_sides)),
        SIMULATIONS_PER_BATCH // max(plan.simulations, 1),
    )
    return max(size, 1)


class ShardRunner:
    def __init__(self, node: Node, job_id: str, should_yield: Callable[[], bool]) -> None:
        self._node, self._should_yield = node, should_yield
        self._queue = ShardQueue(node.store, job_id, node.id)
        self._buffer = ShardBuffer()
        self._recorder: Recorder | None = None
        self._deliveries = Tasks()
        self._leased: set[bytes] = set()
        self._share = 0
        """The most episodes that this worker should play at once, so that others get theirs."""
        self._slots = 0
        self._shard_added = asyncio.Condition()

    async def lease(self) -> bool:
        """Lease another shard. Returns whether there was one."""
        lease = await self._queue.lease()
        if lease and lease.id not in self._leased:
            self._add(lease)
            async with self._shard_added:
                self._shard_added.notify_all()
        return lease is not None

    async def keep_leases(self) -> None:
        """Renew the leases until cancelled, then return them."""

        async def renew() -> None:
            # A shard whose lease was lost is still played, since the first delivery counts.
            await self._queue.renew(list(self._leased))
            await asyncio.sleep(self._queue.renewal_seconds)

        try:
            await forever(renew)
        finally:
            await self._deliveries.cancel()
            await self._queue.return_leases()

    async def run(
        self, driver: BatchDriver, batches: int, changed: asyncio.Event, record: bool
    ) -> None:
        """Return when there is nothing more for this worker to do."""
        self._slots, self._changed = len(driver.batch.slot_state.live), changed
        if record:
            self._recorder = Recorder(driver.batch, self._buffer)
        batches = min(batches, self._slots)
        allocator = SlotAllocator(self._slots, batches, len(driver.batch.policies))
        loops = (self._play(driver, allocator, batch) for batch in range(batches))
        await run_until_first(self._lease_ahead(), *loops)

    def _add(self, lease: Lease[Shard]) -> None:
        shard = lease.work
        if lease.attempts > MAX_ATTEMPTS:
            message = (
                f"{MAX_ATTEMPTS} env workers stopped while playing episodes {shard.start} to "
                f"{shard.start + len(shard) - 1}. See their logs; they may be out of memory."
            )
            raise ScrimmageError("workers_died", message, 500)
        self._leased.add(lease.id)
        self._buffer.add(lease)
        # Nobody else can play a part of this shard, however many workers there are.
        even = math.ceil(shard.round_size / max(1, len(self._node.workers(Role.env))))
        self._share = max(even, len(shard))

    def _wants_more(self) -> bool:
        wanted = min(self._share, self._slots * 5 // 4)
        return self._buffer.unfinished < wanted and len(self._buffer.leases) < MAX_LEASES

    async def _lease_ahead(self) -> None:
        """Keep enough episodes waiting to refill the slots."""
        busy_at = time.monotonic()
        while True:
            yielding = self._should_yield()
            if self._wants_more() and not yielding and await retry_unavailable(self.lease):
                continue
            if self._leased:
                busy_at = time.monotonic()
            elif yielding or time.monotonic() - busy_at >= IDLE_SECONDS:
                return
            await wait_or_timeout(self._changed, IDLE_SECONDS)

    async def _play(self, driver: BatchDriver, allocator: SlotAllocator, batch: int) -> None:
        """Play one batch of slots, refilling them as episodes end."""
        episodes, buffer, missed_steps = driver.batch, self._buffer, 0
        delay = REFILL_DELAY if episodes.env.isolated else 0
        while True:
            playing = allocator.playing(batch)
            room = min(allocator.size(batch), math.ceil(buffer.unfinished / allocator.batches))
            room -= len(playing)
            missed_steps += max(room, 0)
            if room > 0 and buffer.has_waiting and missed_steps > len(playing) * delay:
                missed_steps = 0
                if len(free := allocator.free(batch)[:room]):
                    rows, numbers, *starts = buffer.take(len(free))
                    free = free[: len(rows)]
                    episodes.episode[free] = numbers
                    await driver.call(episodes.start, free, *starts)
                    playing = allocator.fill(batch, free, rows)
                if not buffer.has_waiting:
                    self._changed.set()
            if not len(playing):
                async with self._shard_added:
                    await self._shard_added.wait_for(lambda: buffer.has_waiting)
                continue
            if not buffer.has_waiting and not episodes.env.isolated and allocator.merge(batch):
                continue
            with self._node.meters.timing("env.ask"):
                decisions = episodes.observe(playing)
            ended = await driver.step(decisions)
            if self._recorder:
                self._recorder.record(decisions, ended)
            if len(ended):
                rows = allocator.release(batch, ended)
                for lease, outcomes in buffer.finish(rows, episodes.outcomes(ended)):
                    recorded = self._recorder.take(lease.work) if self._recorder else None
                    self._deliveries.start(self._deliver(lease, outcomes, recorded))
            if allocator.batches == 1:
                await asyncio.sleep(0)

    async def _deliver(
        self, lease: Lease[Shard], outcomes: Outcomes, recorded: Trajectories | None
    ) -> None:
        await retry_unavailable(lambda: self._queue.deliver(lease, outcomes, recorded))
        self._leased.discard(lease.id)
        self._changed.set()
