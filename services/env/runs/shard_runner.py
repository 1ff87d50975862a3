"""One worker's shift on one job: lease shards, keep full batches in flight, deliver outcomes."""

import asyncio
import math
import time
from collections.abc import Callable

from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.services.env.runs.recorder import Recorder
from scrimmage.services.env.runs.shard_buffer import MAX_HELD, Held, ShardBuffer
from scrimmage.services.env.runs.slot_allocator import SlotAllocator
from scrimmage.shared.contracts import trajectories, wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages import Outcomes, Shard
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import (
    Tasks,
    forever,
    retry_unavailable,
    run_until_first,
    wait_or_timeout,
)
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.leases import Lease, Leases
from scrimmage.shared.store.jobs.records import JobStore

BATCH_BYTES = 2**22
QUICK_BATCH = 16384
FOREIGN_SLOTS = 256
SIMULATIONS_A_BATCH = 100_000
REFILL_PATIENCE = 0.5
"""A refill is a trip to the child, so it waits until empty slots have missed this many batches."""
MAX_ATTEMPTS = 10
"""A shard that has outlived this many workers is taken to be what kills them."""
LINGER_SECONDS = 1.0
"""How long an idle shift keeps its environment, in case another round follows."""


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
        SIMULATIONS_A_BATCH // max(plan.simulations, 1),
    )
    return max(size, 1)


class ShardRunner:
    def __init__(self, node: Node, job_id: str, should_yield: Callable[[], bool]) -> None:
        self._node, self._job_id, self._should_yield = node, job_id, should_yield
        self._jobs = JobStore(node.store)
        self._leases = Leases(node.store, keys.job(job_id).shards, node.id)
        self._hand = ShardBuffer()
        self._recorder: Recorder | None = None
        self._deliveries = Tasks()
        self._leased: set[bytes] = set()
        self._share = 0
        """The most episodes that this worker should play at once, so that others get theirs."""
        self._slots = 0
        self._dealt = asyncio.Condition()

    async def claim(self) -> bool:
        """Lease another shard, if there is one."""
        lease = await self._leases.claim()
        if lease and lease.entry not in self._leased:
            self._take(lease)
            async with self._dealt:
                self._dealt.notify_all()
        return lease is not None

    async def keep_leases(self) -> None:
        """Renew the leases until cancelled, then hand them back."""

        async def renew() -> None:
            # A shard that was lost is played on: whoever delivers first counts.
            await self._leases.renew(list(self._leased))
            await asyncio.sleep(self._leases.renewal_seconds)

        try:
            await forever(renew)
        finally:
            await self._deliveries.cancel()
            await self._leases.hand_back()

    async def work(
        self, driver: BatchDriver, batches: int, news: asyncio.Event, record: bool
    ) -> None:
        """Return when there is nothing more for this worker to do."""
        self._slots, self._news = len(driver.batch.slot_state.live), news
        if record:
            self._recorder = Recorder(driver.batch, self._hand)
        batches = min(batches, self._slots)
        allocator = SlotAllocator(self._slots, batches, len(driver.batch.policies))
        dealing = (self._deal(driver, allocator, batch) for batch in range(batches))
        await run_until_first(self._keep_stocked(), *dealing)

    def _take(self, lease: Lease) -> None:
        shard = wire.load(Shard, lease.data)
        if lease.attempts > MAX_ATTEMPTS:
            message = (
                f"{MAX_ATTEMPTS} env workers stopped while playing episodes {shard.start} to "
                f"{shard.start + len(shard) - 1}. See their logs; they may be out of memory."
            )
            raise ScrimmageError("workers_died", message, 500)
        self._leased.add(lease.entry)
        self._hand.add(lease.entry, shard)
        # Nobody else can play a part of this shard, however many workers there are.
        even = math.ceil(shard.round_size / max(1, len(self._node.workers("env"))))
        self._share = max(even, len(shard))

    def _wants_more(self) -> bool:
        stock = min(self._share, self._slots * 5 // 4)
        return self._hand.unfinished < stock and len(self._hand.bays) < MAX_HELD

    async def _keep_stocked(self) -> None:
        busy_at = time.monotonic()
        while True:
            yielding = self._should_yield()
            if self._wants_more() and not yielding and await retry_unavailable(self.claim):
                continue
            if self._leased:
                busy_at = time.monotonic()
            elif yielding or time.monotonic() - busy_at >= LINGER_SECONDS:
                return
            await wait_or_timeout(self._news, LINGER_SECONDS)

    async def _deal(self, driver: BatchDriver, allocator: SlotAllocator, batch: int) -> None:
        """Play one batch of slots, refilling them as episodes end."""
        table, hand, vacancies = driver.batch, self._hand, 0
        patience = REFILL_PATIENCE if table.env.isolated else 0
        while True:
            playing = allocator.playing(batch)
            room = min(allocator.size(batch), math.ceil(hand.unfinished / allocator.batches))
            room -= len(playing)
            vacancies += max(room, 0)
            if room > 0 and hand.has_waiting and vacancies > len(playing) * patience:
                vacancies = 0
                if len(free := allocator.free(batch)[:room]):
                    tickets, numbers, *episodes = hand.take(len(free))
                    free = free[: len(tickets)]
                    table.episode[free] = numbers
                    await driver.call(table.start, free, *episodes)
                    playing = allocator.seat(batch, free, tickets)
                if not hand.has_waiting:
                    self._news.set()
            if not len(playing):
                async with self._dealt:
                    await self._dealt.wait_for(lambda: hand.has_waiting)
                continue
            if not hand.has_waiting and not table.env.isolated and allocator.merge(batch):
                continue
            with self._node.meters.timing("env.ask"):
                turn = table.observe(playing)
            ended = await driver.step(turn)
            if self._recorder:
                self._recorder.record(turn, ended)
            if len(ended):
                for held, outcomes in hand.file(
                    allocator.leave(batch, ended), table.outcomes(ended)
                ):
                    recorded = wire.dump(self._recorder.take(held.shard)) if self._recorder else b""
                    self._deliveries.start(self._deliver(held, outcomes, recorded))
            if allocator.batches == 1:
                await asyncio.sleep(0)

    async def _deliver(self, held: Held, outcomes: Outcomes, recorded: bytes) -> None:
        limit = settings().max_record_bytes
        arguments = (held.entry, held.shard.start, wire.dump(outcomes), recorded, limit)
        if (
            await retry_unavailable(
                lambda: self._jobs.run_script("deliver", self._job_id, *arguments)
            )
            < 0
        ):
            error = trajectories.too_large(limit)
            await retry_unavailable(lambda: self._jobs.fail(self._job_id, error))
        self._leased.discard(held.entry)
        self._news.set()
