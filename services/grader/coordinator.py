"""Keeps one job's state in step with the store: it reads delivered shards, and commits the changes.

The state can be rebuilt from the store. After StaleJob, the grader does so with a new coordinator.
"""

import asyncio
import time
from collections.abc import Sized
from importlib import import_module
from types import ModuleType

from scrimmage.services.grader import reuse
from scrimmage.services.grader.job_state import JobState
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.kinds import judge_for
from scrimmage.services.grader.judges.metrics import judged_plan
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import retry_unavailable, wait_or_timeout
from scrimmage.shared.store.jobs.queues import Commit, Delivery, JobProgress, JobQueue
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.results import ResultLog

PAUSE_SECONDS = (0.05, 1.0)
"""The pause between commits is a twentieth of the job's age, within these bounds."""
_NO_DELIVERY = Delivery(b"0-0", 0, b"")
"""Stands for the delivery of reused episodes, which no worker played."""


async def league_games() -> ModuleType:
    """The module that rates leagues. It imports scipy, which would hold up the event loop."""
    return await asyncio.to_thread(import_module, f"{__package__}.league_games")


async def judge_of(node: Node, job: Job, plan: Plan) -> Judge:
    if plan.roster.league:
        return await (await league_games()).league_judge(node, job, judged_plan(plan))
    return await asyncio.to_thread(judge_for, job.request, judged_plan(plan))


class JobCoordinator:
    def __init__(self, node: Node, job: Job, plan: Plan, judge: Judge, jobs: Sized) -> None:
        """`jobs` are all that this grader coordinates."""
        self._node = node
        self._job = job
        self._plan = plan
        self._judge = judge
        self._jobs = jobs
        self._queue = JobQueue(node.store, node.id)
        self._state = JobState(job.request, plan, judge)
        self._deliveries: dict[int, Delivery] = {}
        """The uncommitted deliveries, by their first episode."""
        self._last_delivery: Delivery | None = None
        self._began_at = time.monotonic()
        self._committed_at = self._began_at

    async def run(self, changed: asyncio.Event) -> None:
        """Return when the job is done. Raises StaleJob."""
        state = self._state
        await self._restore()
        if state.schedule is None:
            await self._commit()
        while state.schedule is not None:
            await retry_unavailable(self._collect)
            delay = self._commit_delay()
            if delay <= 0:
                await self._commit()
            else:
                await wait_or_timeout(changed, delay)

    async def _restore(self) -> None:
        """Grade the committed episodes again."""
        job = self._job
        results = ResultLog(self._node)
        for round_ in await self._queue.rounds(job.id):
            schedule = self._state.begin_round(round_)
            stop = min(schedule.stop, job.episodes_done)
            async for episodes in results.episodes(job.id, schedule.start, stop):
                self._state.grade(episodes)
        self._state.released = job.episodes_released
        self._state.played_before = await reuse.played_before(self._node, job, self._plan)

    async def _collect(self) -> None:
        new = await self._queue.deliveries(self._job.id, self._state.done, self._last_delivery)
        for delivery in new:
            self._last_delivery = delivery
            self._deliveries[delivery.start] = delivery
            self._state.deliver(delivery.start, delivery.outcomes())

    def _commit_delay(self) -> float:
        """How much longer to wait for more shards, so that they share one summary."""
        state = self._state
        if state.done == state.released:  # No shard is out, as the last commit reused episodes.
            return 0
        ready = state.ready()
        if not ready:
            return 1
        window = state.window(self._workers(), len(self._jobs))
        if ready[-1] >= state.released or len(ready) >= window // 4:
            return 0
        now = time.monotonic()
        pause = min(max((now - self._began_at) / 20, PAUSE_SECONDS[0]), PAUSE_SECONDS[1])
        return self._committed_at + pause - now

    def _workers(self) -> int:
        return len(self._node.workers(Role.env))

    async def _commit(self) -> None:
        with self._node.meters.timing("grader.grade"):
            commit = await asyncio.to_thread(self._advance)
        if commit.is_last and self._plan.roster.league:
            await (await league_games()).record(self._node, self._job, self._judge)
        # Retrying here spares a full store from having the whole job read again.
        await retry_unavailable(lambda: self._send(commit))
        self._committed_at = time.monotonic()

    async def _send(self, commit: Commit) -> None:
        try:
            await self._queue.commit(self._job.id, commit)
        except Unavailable as error:
            if error.code == "store_full":
                self._node.meters.count("grader.refused_commits")
            raise

    def _advance(self) -> Commit:
        state = self._state
        before = JobProgress(state.done, state.released)
        is_first = state.schedule is None
        advance = state.advance(self._workers(), len(self._jobs))
        played = sum(len(episodes) for episodes in advance.graded if not episodes.reused)
        self._node.meters.count("grader.episodes", played)
        return Commit(
            before=before,
            after=JobProgress(state.done, state.released),
            steps=state.steps,
            summary=advance.summary,
            graded=[(self._deliveries.pop(e.start, _NO_DELIVERY), e) for e in advance.graded],
            shards=advance.shards,
            plan=self._plan if is_first else None,
            new_round=advance.new_round,
            is_last=state.schedule is None,
        )
