"""The worker's side of a run's play loop in a child. The worker takes no part in a step."""

import time
from contextlib import suppress

from scrimmage.services.env.environments.isolation.pool import MOST_AT_FULL_PRIORITY
from scrimmage.services.env.hosting import InChild
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.runs.child_loop import ChildLoop
from scrimmage.services.env.runs.shard_player import PlayEvents
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.batches import Shard
from scrimmage.shared.runtime.scheduler import FAVOUR_SECONDS
from scrimmage.shared.runtime.tasks import Tasks, run_until_first


class ChildPlayer:
    def __init__(
        self, child: InChild[ChildLoop], slots: int, policies: PolicyClient, owner: str
    ) -> None:
        """`owner` is the id of the job, or of the comparison or sweep whose run it is."""
        self.slots = slots
        self._child = child
        self._request_ages = policies.children_waiting
        self._key = (owner, self)
        self._sending = Tasks()
        self._unsent: list[Shard] = []
        self._added = 0
        self._ended = 0

    @property
    def unfinished(self) -> int:
        return self._added - self._ended

    def add(self, shard: Shard) -> None:
        self._added += len(shard)
        if not self._unsent:
            self._sending.start(self._send())
        self._unsent.append(shard)

    async def run(self, events: PlayEvents) -> None:
        try:
            await run_until_first(self._child.call(ChildLoop.play), self._follow(events))
        finally:
            self._child.pool.expect_release()
            self._request_ages.pop(self._key, None)
            await self._sending.cancel()

    async def _send(self) -> None:
        """Shards that were leased together go in one request, and so start in one batch."""
        shards = self._unsent
        self._unsent = []
        with suppress(ScrimmageError):  # If the child has failed, `run` raises that.
            await self._child.call(ChildLoop.add, shards)

    async def _follow(self, events: PlayEvents) -> None:
        began = time.monotonic()
        while True:
            report = await self._child.call(ChildLoop.next_report)
            self.slots = report.slots
            self._ended = report.ended
            if self._is_crowded() and time.monotonic() - began > FAVOUR_SECONDS:
                self._child.process.lower_priority()
            self._request_ages[self._key] = report.request_ages
            for shard in report.played:
                events.played(shard.start, shard.outcomes, shard.recorded)
            events.has_room()

    def _is_crowded(self) -> bool:
        """Whether so many jobs play in children that long ones should get a low priority.

        A comparison's runs count as one job, because a child of low priority cannot be reused.
        """
        return len({owner for owner, _ in self._request_ages}) > MOST_AT_FULL_PRIORITY
