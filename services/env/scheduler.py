"""Lets a small run overtake large ones.

Each of a small run's steps would wait behind a dozen large batches at the policy service. Those may
come from any env worker, so every worker pauses its large batches for a moment.
"""

import asyncio
import time

from scrimmage.shared.store.jobs.records import Job

SMALL_EPISODES = 256
HOLD_SECONDS = 2.0
"""A small run that takes longer than this is slow for reasons of its own."""
REST = 1
"""After a hold, large runs play for this many times as long before the next."""


def is_small(job: Job) -> bool:
    """Whether the job has so little to compute that it spends most of its time waiting."""
    plan = job.plan
    if plan is None or not (plan.quick or plan.light):
        return False
    return 0 < (job.request.scheduled(plan) or 0) <= SMALL_EPISODES


class Overtaking:
    def __init__(self) -> None:
        self.clear = asyncio.Event()
        """Set while large batches may be played."""
        self.clear.set()
        self._one_at_a_time = asyncio.Lock()
        self._next_hold = 0.0

    async def hold(self) -> None:
        """Hold large batches until this is cancelled, or for HOLD_SECONDS."""
        async with self._one_at_a_time:
            await asyncio.sleep(self._next_hold - time.monotonic())
            began = time.monotonic()
            self.clear.clear()
            try:
                await asyncio.sleep(HOLD_SECONDS)
            finally:
                self.clear.set()
                self._next_hold = (now := time.monotonic()) + REST * (now - began)
