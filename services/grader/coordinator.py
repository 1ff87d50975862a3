"""One grader's direction of one job: release shards, commit their outcomes in order, ask the judge.

All that is held here can be rebuilt from the store, and is, whenever the two may have parted.
"""

import asyncio
import time
from typing import Any

from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.kinds import conclude
from scrimmage.services.grader.schedule import Schedule
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.jobs import Round
from scrimmage.shared.contracts.messages import Outcomes
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import retry_unavailable, wait_or_timeout
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import Job, JobStore, ending
from scrimmage.shared.store.results import ResultLog

WINDOW_A_WORKER = 64
"""How many shards are out at once, for each env worker."""
MAX_WINDOW = 2048
PAUSE_SECONDS = (0.05, 1.0)
"""Commits are gathered for a twentieth of the job's age, within these bounds."""


class OutOfStep(Exception):
    """The store's job is not as this grader left it."""


class JobCoordinator:
    def __init__(self, node: Node, job: Job, plan: Plan, judge: Judge) -> None:
        self._node, self._job, self._plan, self._judge = node, job, plan, judge
        self._jobs, self._keys = JobStore(node.store), keys.job(job.id)
        self._position, self._released = job.episodes_done, int(job.fields["released"])
        self._steps = int(job.fields["steps"])
        self._schedule: Schedule | None = None
        self._arrived: dict[int, tuple[bytes, bytes]] = {}
        """By a shard's start: its entry in the `played` stream, and its outcomes."""
        self._cursor = b"0"
        self._began = self._committed = time.monotonic()

    async def direct(self, news: asyncio.Event) -> None:
        """Return when the job is done. Raises OutOfStep."""
        await self._catch_up()
        if self._schedule is None:
            await self._commit([])
        while self._schedule is not None:
            await retry_unavailable(self._collect)
            ready = self._ready()
            patience = self._patience(ready) if ready else 1.0
            if patience <= 0:
                await self._commit(ready)
            else:
                await wait_or_timeout(news, patience)

    async def _catch_up(self) -> None:
        start = 0
        for data in await self._node.store.call("LRANGE", self._keys.rounds, 0, -1):
            round_ = wire.load(Round, data)
            self._schedule = Schedule(self._plan, round_, start)
            stop = min(self._schedule.stop, self._position)
            async for episodes in ResultLog(self._node.store).episodes(self._job.id, start, stop):
                self._judge.add(round_, episodes)
            start = self._schedule.stop

    async def _collect(self) -> None:
        store = self._node.store
        entries, (position, status) = await asyncio.gather(
            store.call("XRANGE", self._keys.played, b"(" + self._cursor, "+"),
            store.call("HMGET", self._keys.record, "position", "status"),
        )
        if status != b"running" or int(position) != self._position:
            raise OutOfStep
        for entry, (_, start, _, outcomes) in entries:
            self._cursor, self._arrived[int(start)] = entry, (entry, outcomes)

    def _ready(self) -> list[int]:
        """The starts of the arrived shards that continue the committed prefix."""
        assert self._schedule
        starts = [self._position]
        while starts[-1] in self._arrived:
            starts.append(starts[-1] + self._schedule.shard_size)
        return starts[:-1]

    def _patience(self, ready: list[int]) -> float:
        """How much longer to wait for more shards, which then share one summary."""
        assert self._schedule
        completes_round = ready[-1] + self._schedule.shard_size >= self._schedule.stop
        if completes_round or len(ready) >= self._window() // 4:
            return 0
        now = time.monotonic()
        pause = min(max((now - self._began) / 20, PAUSE_SECONDS[0]), PAUSE_SECONDS[1])
        return self._committed + pause - now

    def _window(self) -> int:
        return min(WINDOW_A_WORKER * max(1, len(self._node.workers("env"))), MAX_WINDOW)

    async def _commit(self, ready: list[int]) -> None:
        with self._node.meters.timing("grader.grade"):
            arguments = await asyncio.to_thread(self._advance, ready)
        if self._schedule is None:
            await conclude(self._node, self._job, self._plan, self._judge)
        if not await retry_unavailable(lambda: self._send_commit(arguments)):
            raise OutOfStep
        self._committed = time.monotonic()

    async def _send_commit(self, arguments: list[Any]) -> int:
        """Sending it again is safe, and spares a full store the reading of the whole job anew."""
        try:
            return await self._jobs.run_script("commit", self._job.id, self._node.id, *arguments)
        except Unavailable as error:
            if error.code == "store_full":
                self._node.meters.count("grader.refused_commits")
            raise

    def _advance(self, ready: list[int]) -> list[Any]:
        """Show the judge the ready shards. Returns the arguments for `commit.lua`."""
        position, released, first = self._position, self._released, self._schedule is None
        committed = self._grade(ready)
        round_ = None
        if self._judge.decided:
            self._schedule = None
        elif self._schedule is None or self._position == self._schedule.stop:
            round_ = self._judge.next_round()
            self._schedule = Schedule(self._plan, round_, self._position) if round_ else None
        shards = self._release()
        return [
            position,
            self._position,
            released,
            self._released,
            self._steps,
            wire.dump(self._plan) if first else "",
            wire.pack({"format": wire.FORMAT, **self._judge.summary()}),
            wire.dump(round_) if round_ else "",
            "" if self._schedule else ending("done"),
            len(committed),
            *(part for shard in committed for part in shard),
            *shards,
        ]

    def _grade(self, ready: list[int]) -> list[tuple[bytes, int, bytes]]:
        committed = []
        for start in ready:
            assert self._schedule
            entry, outcomes = self._arrived.pop(start)
            episodes = self._schedule.episodes(start, wire.load(Outcomes, outcomes))
            self._judge.add(self._schedule.round, episodes)
            self._position = episodes.stop
            self._steps += int(episodes.length.sum())
            self._node.meters.count("grader.episodes", len(episodes))
            committed.append((entry, episodes.stop, wire.dump(episodes)))
            if self._judge.decided:
                break
        return committed

    def _release(self) -> list[bytes]:
        shards = []
        if schedule := self._schedule:
            limit = min(schedule.stop, self._position + self._window() * schedule.shard_size)
            while self._released < limit:
                shard = schedule.shard(self._released)
                self._released += len(shard)
                shards.append(wire.dump(shard))
        return shards
