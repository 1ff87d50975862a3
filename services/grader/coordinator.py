"""Coordinate one job: release its shards, commit their outcomes in order, and consult its judge.

All state here can be rebuilt from the store. After StaleJob, the grader does so with a new object.
"""

import asyncio
import time
from collections.abc import Sized

from scrimmage.services.grader.budget import TokenBudget
from scrimmage.services.grader.counts import PlayerTotals
from scrimmage.services.grader.forfeits import check_forfeits
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.kinds import conclude
from scrimmage.services.grader.judges.metrics import MetricTally
from scrimmage.services.grader.reuse import PlayedEpisodes
from scrimmage.services.grader.schedule import Schedule
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan, Reuse
from scrimmage.shared.contracts.messages.batches import Inference, Outcomes, Shard
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import retry_unavailable, wait_or_timeout
from scrimmage.shared.store.jobs.queues import Commit, Delivery, JobQueue, Progress
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.results import ResultLog

WINDOW_PER_WORKER = 64
"""How many full shards are released and uncommitted at once, for each env worker."""
MAX_WINDOW = 2048
SHARED_EPISODES, LEAST_SHARDS = 2**20, 4
"""For each env worker, a grader's jobs share so many released episodes, though each keeps so many
shards. Writing a full window of large shards for every job would hold a new job up for seconds."""
MAX_WARNINGS = 20
"""The most warnings from episodes that a job shows."""
PAUSE_SECONDS = (0.05, 1.0)
"""The pause between commits is a twentieth of the job's age, within these bounds."""


class JobCoordinator:
    def __init__(self, node: Node, job: Job, plan: Plan, judge: Judge, jobs: Sized) -> None:
        """`jobs` are all that this grader coordinates."""
        self._jobs = jobs
        self._node, self._job, self._plan, self._judge = node, job, plan, judge
        self._queue = JobQueue(node.store, node.id)
        self._done, self._released = job.episodes_done, job.episodes_released
        self._steps = job.steps
        self._warnings: list[str] = []
        self._inference: set[Inference] = set()
        self._totals = PlayerTotals(plan)
        tokens = job.request.max_tokens
        self._budget = TokenBudget(plan, tokens) if tokens and plan.uses_models else None
        self._metrics, self._played, self._reused = MetricTally(plan), PlayedEpisodes(), 0
        self._schedule: Schedule | None = None
        self._delivered: dict[int, tuple[Delivery, Outcomes]] = {}
        """Uncommitted shards, by their first episode."""
        self._last_delivery: Delivery | None = None
        self._began_at = self._committed_at = time.monotonic()

    async def run(self, changed: asyncio.Event) -> None:
        """Return when the job is done. Raises StaleJob."""
        await self._restore_judge()
        await self._played.load(self._node, self._job, self._plan)
        if self._schedule is None:
            await self._commit([])
        while self._schedule is not None:
            await retry_unavailable(self._collect)
            ready = self._ready()
            delay = self._commit_delay(ready) if ready else 1.0
            # With no shard out, the last commit reused episodes, and the next need not wait.
            if delay <= 0 or self._done == self._released:
                await self._commit(ready)
            else:
                await wait_or_timeout(changed, delay)

    async def _restore_judge(self) -> None:
        start, results = 0, ResultLog(self._node)
        for round_ in await self._queue.rounds(self._job.id):
            self._schedule = Schedule(self._plan, round_, start)
            stop = min(self._schedule.stop, self._done)
            async for episodes in results.episodes(self._job.id, start, stop):
                self._add(round_, episodes)
            start = self._schedule.stop

    def _add(self, round_: Round, episodes: Episodes) -> None:
        check_forfeits(self._plan, self._job.request.kind, episodes)
        self._judge.add(round_, self._metrics.add(round_, episodes))
        self._reused += len(episodes) * episodes.reused
        self._totals.add(episodes)
        if episodes.inference:
            self._inference.add(episodes.inference)
        if self._budget:
            self._budget.add(episodes)
        # Sorting makes the list independent of how the episodes were split into shards.
        self._warnings = sorted({*self._warnings, *episodes.warnings})[:MAX_WARNINGS]

    async def _collect(self) -> None:
        for delivery in await self._queue.deliveries(self._job.id, self._done, self._last_delivery):
            self._last_delivery = delivery
            self._delivered[delivery.start] = delivery, delivery.outcomes()

    def _ready(self) -> list[int]:
        """The starts of the delivered shards that follow the committed ones without a gap."""
        starts = [self._done]
        while starts[-1] in self._delivered:
            starts.append(self._stop_of(starts[-1]))
        return starts[:-1]

    def _stop_of(self, start: int) -> int:
        return start + len(self._delivered[start][1].length)

    def _commit_delay(self, ready: list[int]) -> float:
        """How much longer to wait for more shards, so that they share one summary."""
        is_everything = self._stop_of(ready[-1]) >= self._released
        if is_everything or len(ready) >= self._window() // 4:
            return 0
        now = time.monotonic()
        pause = min(max((now - self._began_at) / 20, PAUSE_SECONDS[0]), PAUSE_SECONDS[1])
        return self._committed_at + pause - now

    def _window(self) -> int:
        if self._plan.uses_models:  # Other games go on while the first waits for a slow reply.
            return MAX_WINDOW
        size = self._schedule.shard_size if self._schedule else 1
        each = max(SHARED_EPISODES // size // max(len(self._jobs), 1), LEAST_SHARDS)
        workers = max(1, len(self._node.workers(Role.env)))
        return min(min(each, WINDOW_PER_WORKER) * workers, MAX_WINDOW)

    async def _commit(self, ready: list[int]) -> None:
        with self._node.meters.timing("grader.grade"):
            commit = await asyncio.to_thread(self._advance, ready)
        if commit.is_last:
            await conclude(self._node, self._job, self._plan, self._judge)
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

    def _advance(self, ready: list[int]) -> Commit:
        """Give the judge the ready shards, and schedule what is to be played next."""
        before, is_first = Progress(self._done, self._released), self._schedule is None
        graded = self._grade(ready)
        round_ = None
        if self._judge.decided:
            self._schedule = None
        elif self._schedule is None or self._done == self._schedule.stop:
            round_ = self._judge.next_round()
            if round_ and self._budget:
                round_ = self._budget.interleaved(round_)
            self._schedule = Schedule(self._plan, round_, self._done) if round_ else None
        graded += self._reuse()
        self._metrics.check(is_last=self._schedule is None)
        shards = self._release()
        # A round that is wholly reused also releases nothing, though the budget is not spent.
        stop = self._schedule.stop if self._schedule else 0
        is_spent = self._budget and self._released == self._done < stop
        if is_spent and self._schedule:
            self._judge.cut_short(self._schedule.round)
        summary = self._metrics.describe(self._totals.added_to(self._judge.summary()))
        if self._plan.reuse is not Reuse.OFF:
            summary = summary.of(summary, reused_episodes=self._reused)
        if is_spent and self._budget:
            summary, self._schedule = self._budget.ended(summary), None
        if self._judge.decided and self._plan.uses_models and self._released > self._done:
            summary = summary.of(summary, warnings=[*summary.warnings, self._unneeded()])
        if ways := self._inference:
            summary = summary.of(summary, inference=min(ways) if len(ways) == 1 else "mixed")
        return Commit(
            before=before,
            after=Progress(self._done, self._released),
            steps=self._steps,
            summary=summary.of(summary, warnings=self._warnings + summary.warnings),
            graded=graded,
            shards=shards,
            plan=self._plan if is_first else None,
            new_round=round_,
            is_last=self._schedule is None,
        )

    def _unneeded(self) -> str:
        return (
            f"Up to {self._released - self._done:,} more games had begun when it was decided. "
            "Neither they nor their tokens are counted."
        )

    def _grade(self, ready: list[int]) -> list[tuple[Delivery, Episodes]]:
        graded = []
        for start in ready:
            assert self._schedule
            delivery, outcomes = self._delivered.pop(start)
            episodes = self._schedule.episodes(start, outcomes)
            self._count(episodes)
            self._node.meters.count("grader.episodes", len(episodes))
            graded.append((delivery, episodes))
            if self._judge.decided:
                break
        return graded

    def _reuse(self) -> list[tuple[Delivery, Episodes]]:
        """Commit the next episodes at once, as far as they were played before."""
        reused: list[tuple[Delivery, Episodes]] = []
        while (schedule := self._schedule) and self._done == self._released < schedule.stop:
            if len(reused) == WINDOW_PER_WORKER or not (
                episodes := self._played.known(schedule, self._done)
            ):
                break
            self._count(episodes)
            self._released = self._done
            reused.append((Delivery(b"0-0", episodes.start, b""), episodes))
        return reused

    def _count(self, episodes: Episodes) -> None:
        assert self._schedule
        self._add(self._schedule.round, episodes)
        self._done = episodes.stop
        self._steps += int(episodes.length.sum())

    def _release(self) -> list[Shard]:
        if not (schedule := self._schedule) or (self._budget and self._released > self._done):
            return []
        shard_size = max(schedule.shard_size, self._plan.rotation)
        due = schedule.shards(self._released, self._done + self._window() * shard_size)
        shards = (
            self._budget.wave(due)
            if self._budget
            else list(self._played.up_to_known(schedule, due))
        )
        self._released += sum(map(len, shards))
        return shards
