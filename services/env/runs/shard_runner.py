"""One worker's part in one job: lease shards, hand them to a player, and deliver their outcomes."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from scrimmage.services.env.runs.batch_sizes import MAX_COPIES
from scrimmage.services.env.runs.shard_player import PlayEvents, PlaysShards
from scrimmage.services.env.runs.slots import MAX_SHARDS
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.trajectories import Trajectories
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import (
    Tasks,
    forever,
    retry_unavailable,
    run_until_first,
    wait_or_timeout,
)
from scrimmage.shared.store.jobs.queues import Lease, ShardQueue

MAX_ATTEMPTS = 10
"""If this many leases of a shard run out, its job fails. `Attempts` counts only deaths, and this
also counts workers that stall."""
GROWING_SHARDS = 8
"""The most that are leased at once, if each may be larger than the last."""
IDLE_SECONDS = 1.0
"""How long an idle runner keeps its environment, in case another round follows."""

Label = Callable[[Outcomes], Awaitable[None]]
"""Writes into a shard's outcomes where they were played, before they are delivered."""


class ShardRunner:
    def __init__(
        self, node: Node, job_id: str, should_yield: Callable[[], bool], label: Label
    ) -> None:
        self._node = node
        self._should_yield = should_yield
        self._label = label
        self._queue = ShardQueue(node.store, job_id, node.id)
        self._player: PlaysShards | None = None
        self._deliveries = Tasks()
        self._leases: dict[int, Lease[Shard]] = {}
        """By the shard's first episode, until it is delivered."""
        self._last: Shard | None = None
        self._taken = 0
        """The episodes that it has leased of the round of the last shard."""

    async def lease(self, most: int = 1) -> bool:
        """Lease more shards. Returns whether there were any."""
        leases = await self._queue.lease_many(most)
        for lease in leases:
            if lease.work.start not in self._leases:
                self._add(lease)
        return bool(leases)

    async def keep_leases(self) -> None:
        """Renew the leases until cancelled, then return them."""

        async def renew() -> None:
            # A shard whose lease was lost is still played, since the first delivery counts.
            await self._queue.renew([lease.id for lease in self._leases.values()])
            await asyncio.sleep(self._queue.renewal_seconds)

        try:
            await forever(renew)
        finally:
            await self._deliveries.cancel()
            await self._queue.return_leases()

    async def run(self, player: PlaysShards, changed: asyncio.Event) -> None:
        """Return when there is nothing more for this worker to do."""

        def played(start: int, outcomes: Outcomes, recorded: Trajectories | None) -> None:
            self._deliveries.start(self._deliver(self._leases[start], outcomes, recorded))

        # With the rest of its share leased first, a small job's episodes all start together.
        wanted = 0 if self._should_yield() else self._shards_wanted(player)
        if wanted:
            await retry_unavailable(partial(self.lease, wanted))
        self._player = player
        self._changed = changed
        for lease in self._leases.values():
            player.add(lease.work)
        await run_until_first(
            self._lease_ahead(player), player.run(PlayEvents(played, changed.set))
        )

    def _add(self, lease: Lease[Shard]) -> None:
        shard = lease.work
        if lease.attempts > MAX_ATTEMPTS:
            message = (
                f"{MAX_ATTEMPTS} env workers stopped while playing episodes {shard.start} to "
                f"{shard.start + len(shard) - 1}. See their logs; they may be out of memory."
            )
            raise ScrimmageError("workers_died", message, 500)
        self._leases[shard.start] = lease
        if self._player:
            self._player.add(shard)
        if self._last is None or self._last.round_stop != shard.round_stop:
            self._taken = 0
        self._last = shard
        self._taken += len(shard)

    @property
    def _share(self) -> int:
        """The most episodes to play at once, so that every live worker gets a fair part."""
        if self._last is None:
            return 0
        even = math.ceil(self._last.round_size / max(1, self._node.env_workers))
        # Nobody else can play a part of a shard, however many workers there are.
        return max(even, len(self._last))

    def _shards_wanted(self, player: PlaysShards) -> int:
        """How many shards to lease together. Neighbouring shards use the same few networks."""
        wanted = player.slots * 5 // 4
        left = self._last.round_stop - self._last.start - len(self._last) if self._last else 0
        if self._taken >= self._share and 0 < left <= wanted * self._node.env_workers:
            # The end of the round is the others' share, unless they leave this worker idle.
            wanted = wanted // 8 + 1
        held = player.unfinished if self._player else self._taken
        if (room := min(self._share, wanted) - held) <= 0:
            return 0
        count = min(room, left, self._share - self._taken) // len(self._last) if self._last else 1
        if player.slots <= 2 * MAX_COPIES:  # Shards grow, except those of quick games.
            count = min(count, GROWING_SHARDS)
        return min(max(count, 1), MAX_SHARDS - len(self._leases))

    async def _lease_ahead(self, player: PlaysShards) -> None:
        """Keep enough episodes waiting to refill the slots."""
        busy_at = time.monotonic()
        while True:
            yielding = self._should_yield()
            wanted = 0 if yielding else self._shards_wanted(player)
            if wanted and await retry_unavailable(partial(self.lease, wanted)):
                continue
            if self._leases:
                busy_at = time.monotonic()
            elif yielding or time.monotonic() - busy_at >= IDLE_SECONDS:
                return
            await wait_or_timeout(self._changed, IDLE_SECONDS)

    async def _deliver(
        self, lease: Lease[Shard], outcomes: Outcomes, recorded: Trajectories | None
    ) -> None:
        await self._label(outcomes)
        await retry_unavailable(lambda: self._queue.deliver(lease, outcomes, recorded))
        del self._leases[lease.work.start]
        self._changed.set()
