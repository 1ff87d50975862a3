"""Plays shards in full batches, refilling slots as episodes end.

It runs where the environment is: in the worker for built-in games, and in a child for foreign code.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.batch_driver import BatchDriver, Run
from scrimmage.services.env.runs.batch_sizes import BatchSizer
from scrimmage.services.env.runs.fullest import FullestFirst
from scrimmage.services.env.runs.network_groups import NetworkGroups
from scrimmage.services.env.runs.recorder import Recorder
from scrimmage.services.env.runs.served_episodes import POLL_SECONDS, ServedEpisodes
from scrimmage.services.env.runs.slots import ShardBuffer, SlotAllocator
from scrimmage.shared.contracts.jobs.trajectories import Trajectories
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.tasks import run_now, run_until_first


class PlayEvents(NamedTuple):
    played: Callable[[int, Outcomes, Trajectories | None], None]
    """Takes the `start` of a shard whose episodes have all ended."""
    has_room: Callable[[], None]
    """Called when no episode is left waiting for a slot."""


class PlaysShards(Protocol):
    @property
    def slots(self) -> int:
        """How many episodes it would now like to play at once."""

    @property
    def unfinished(self) -> int:
        """How many of the episodes that it was given have not ended."""

    def add(self, shard: Shard) -> None: ...

    async def run(self, events: PlayEvents) -> None:
        """Play what is added, until cancelled."""


class ShardPlayer:
    def __init__(
        self, driver: BatchDriver, sizer: BatchSizer, meters: Meters, *, record: bool
    ) -> None:
        self._driver = driver
        self._sizer = sizer
        self._meters = meters
        self._buffer = ShardBuffer()
        self._recorder = Recorder(driver.batch, self._buffer) if record else None
        self._allocator = SlotAllocator(sizer.capacity, sizer.batches, len(driver.batch.policies))
        self._fullest = FullestFirst(driver.batch)
        self._groups = NetworkGroups(driver.batch.policies, sizer.group) if sizer.group else None
        self._served = ServedEpisodes(driver) if driver.batch.restartable else None
        self._reserving = asyncio.Lock()
        """Keeps two batches from each reserving a slot for the same waiting episode."""
        self._shard_added = asyncio.Event()

    @property
    def slots(self) -> int:
        return self._sizer.slots

    @property
    def unfinished(self) -> int:
        return self._buffer.unfinished

    def add(self, shard: Shard) -> None:
        self._buffer.add(shard)
        self._sizer.expect(shard.round_size)
        self._shard_added.set()

    async def run(self, events: PlayEvents, run_steps: Run | None = None) -> None:
        """If the driver never waits, `run_steps` may be given to run each whole `advance`."""
        batches = range(self._sizer.batches)
        await run_until_first(*(self._play(batch, events, run_steps) for batch in batches))

    async def advance(self, batch: int, events: PlayEvents) -> bool:
        """Refill a batch's slots and step it for a moment. Returns False if it had no episode."""
        buffer = self._buffer
        if buffer.has_waiting and await self._refill(batch) and not buffer.has_waiting:
            events.has_room()
        if not len(self._allocator.playing(batch)):
            return False
        if not buffer.has_waiting and self._sizer.merges and self._allocator.merge(batch):
            return True
        ended, rows = await self._step_for_a_while(batch, events)
        if len(ended):
            for shard, outcomes in buffer.finish(rows, self._driver.batch.outcomes(ended)):
                recorded = self._recorder.take(shard) if self._recorder else None
                events.played(shard.start, outcomes, recorded)
        return True

    async def _play(self, batch: int, events: PlayEvents, run_steps: Run | None) -> None:
        advance = partial(self.advance, batch, events)
        while True:
            self._shard_added.clear()
            if await (run_steps(lambda: run_now(advance())) if run_steps else advance()):
                await asyncio.sleep(0)
            elif self._served and self._buffer.has_waiting:
                await asyncio.sleep(POLL_SECONDS)
            else:
                await self._shard_added.wait()

    async def _step_for_a_while(self, batch: int, events: PlayEvents) -> tuple[Indices, Indices]:
        """Returns the slots whose episodes ended, and their rows in the buffer.

        Ended episodes are collected over several steps, because finishing many at once costs no
        more than finishing one.
        """
        has_waiting = self._buffer.has_waiting
        playing = self._allocator.playing(batch)
        until = time.monotonic() + self._sizer.busy_seconds(has_waiting)
        fewest = len(playing) * 3 // 4 if has_waiting else len(playing) - 1
        slots = []
        rows = []
        while True:
            if self._served:
                ended = await self._step_served(self._served, batch, playing)
                playing = self._allocator.playing(batch)
            else:
                ended = await self._step(playing, events)
            if len(ended):
                slots.append(ended)
                rows.append(self._allocator.release(batch, ended))
                playing = self._allocator.playing(batch)
            if len(playing) <= fewest or time.monotonic() >= until:
                return (np.concatenate(slots), np.concatenate(rows)) if slots else (ended, ended)

    async def _step(self, playing: Indices, events: PlayEvents) -> Indices:
        driver = self._driver
        if self._groups:
            lineups = driver.batch.slot_state.lineup
            numbers = driver.batch.episode
            playing = self._groups.select(playing, lineups[playing], numbers[playing])
        began = time.perf_counter()
        playing = self._fullest.select(playing)
        decisions = driver.batch.observe(playing)
        self._meters.totals["env.ask_seconds"] += time.perf_counter() - began
        ended = await driver.step(decisions)
        if self._sizer.record(len(playing), driver.call_seconds, len(ended)):
            events.has_room()
        if self._recorder:
            self._recorder.record(decisions, ended)
        return ended

    async def _step_served(self, served: ServedEpisodes, batch: int, playing: Indices) -> Indices:
        if not len(ready := await served.ready(playing)):
            return ready
        decisions, ended = await served.step(self._driver.batch.observe(ready))
        if self._recorder:
            self._recorder.record(decisions, ended)
        await self._put_back_interrupted(served, batch, ready)
        return ended

    async def _put_back_interrupted(
        self, served: ServedEpisodes, batch: int, slots: Indices
    ) -> None:
        """Have the interrupted episodes among `slots` wait to start again."""
        if len(lost := served.interrupted(slots)):
            rows = self._allocator.release(batch, lost)
            await served.abandon(lost, [self._buffer.restarts[row] for row in rows.tolist()])
            if self._recorder:
                self._recorder.forget(lost)
            self._buffer.put_back(rows)

    async def _refill(self, batch: int) -> bool:
        """Start waiting episodes in the batch's free slots. Returns whether any began."""
        allocator = self._allocator
        episodes = self._driver.batch
        room = self._sizer.size_of(batch, self._buffer.unfinished) - len(allocator.playing(batch))
        if room <= 0 or not len(free := allocator.free(batch)[:room]):
            return False
        served = self._served
        if served:
            async with self._reserving:
                free = await served.reserve(free[: self._buffer.waiting])
            if not len(free):
                return False
        rows, numbers, *starts = self._buffer.take(len(free))
        free = free[: len(rows)]
        episodes.episode[free] = numbers
        start = served.start if served else partial(self._driver.call, episodes.start)
        await start(free, *starts)
        allocator.fill(batch, free, rows)
        if served:
            await self._put_back_interrupted(served, batch, free)
        return True
