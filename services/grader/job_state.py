"""The state of one job: it takes the outcomes of shards, and returns the shards to play next.

It does no I/O. A grader keeps it in step with the store, and the local runner keeps it in memory.
"""

from dataclasses import asdict
from typing import NamedTuple

from scrimmage.services.grader.budget import TokenBudget
from scrimmage.services.grader.counts import PlayerTotals
from scrimmage.services.grader.forfeits import check_forfeits
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.metrics import MetricTally
from scrimmage.services.grader.played_episodes import PlayedEpisodes
from scrimmage.services.grader.schedule import Schedule
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.machines import Machine
from scrimmage.shared.contracts.jobs.plans import Plan, Reuse
from scrimmage.shared.contracts.messages.batches import Inference, Outcomes, Shard
from scrimmage.shared.contracts.requests.runs import JobRequest
from scrimmage.shared.contracts.results.runs import Summary

WINDOW_PER_WORKER = 64
"""How many full shards are released and ungraded at once, for each worker."""
MAX_WINDOW = 2048
SHARED_EPISODES = 2**20
"""The episodes that all jobs together may have released, for each worker. Writing a full window of
large shards for every job would hold a new job up for seconds."""
LEAST_SHARDS = 4
"""The shards that a job may release for each worker, however many jobs there are."""
MAX_WARNINGS = 20
"""The most warnings from episodes that a job shows."""


class Advance(NamedTuple):
    """What one call of `JobState.advance` changed."""

    graded: list[Episodes]
    shards: list[Shard]
    """The shards to play next."""
    new_round: Round | None
    summary: Summary


class JobState:
    def __init__(self, request: JobRequest, plan: Plan, judge: Judge) -> None:
        self.done = 0
        """How many episodes are graded."""
        self.released = 0
        """How many episodes have been handed out in shards."""
        self.steps = 0
        self.schedule: Schedule | None = None
        """The current round. It is None before the first round and after the last."""
        self.played_before = PlayedEpisodes({})
        self._kind = request.kind
        self._plan = plan
        self._judge = judge
        self._delivered: dict[int, Outcomes] = {}
        """The outcomes of ungraded shards, by each shard's first episode."""
        self._warnings: list[str] = []
        self._inference: set[Inference] = set()
        self._machines: set[Machine] = set()
        self._totals = PlayerTotals(plan)
        self._metrics = MetricTally(plan)
        self._reused = 0
        self._budget = None
        if request.max_tokens and plan.uses_models:
            self._budget = TokenBudget(plan, request.max_tokens)

    def begin_round(self, round_: Round) -> Schedule:
        """Make `round_` the current one. It follows the episodes that are graded."""
        self.schedule = Schedule(self._plan, round_, self.done)
        return self.schedule

    def grade(self, episodes: Episodes) -> None:
        """Count the next episodes of the current round."""
        assert self.schedule
        round_ = self.schedule.round
        check_forfeits(self._plan, self._kind, episodes)
        self._judge.add(round_, self._metrics.add(round_, episodes))
        self._totals.add(episodes)
        if episodes.reused:
            self._reused += len(episodes)
        if episodes.inference:
            self._inference.add(episodes.inference)
        self._machines.update(episodes.machines)
        if self._budget:
            self._budget.add(episodes)
        # Sorting makes the list independent of how the episodes were split into shards.
        self._warnings = sorted({*self._warnings, *episodes.warnings})[:MAX_WARNINGS]
        self.done = episodes.stop
        self.steps += int(episodes.length.sum())

    def deliver(self, start: int, outcomes: Outcomes) -> None:
        """Take the outcomes of the shard that begins at `start`. Shards may come in any order."""
        self._delivered[start] = outcomes

    def ready(self) -> list[int]:
        """The ends of the delivered shards that follow the graded episodes without a gap."""
        ends = []
        end = self.done
        while end in self._delivered:
            end += len(self._delivered[end].length)
            ends.append(end)
        return ends

    def window(self, workers: int, jobs: int) -> int:
        """How many shards may be out at once, where `jobs` share `workers`."""
        # Other games go on while the first waits for a slow reply.
        if self._plan.uses_models or self._plan.restartable:
            return MAX_WINDOW
        size = self.schedule.shard_size if self.schedule else 1
        for_each_worker = max(SHARED_EPISODES // size // max(jobs, 1), LEAST_SHARDS)
        return min(min(for_each_worker, WINDOW_PER_WORKER) * max(workers, 1), MAX_WINDOW)

    def advance(self, workers: int, jobs: int = 1) -> Advance:
        """Grade the ready shards, and choose the next. The job is done once `schedule` is None."""
        graded = self._grade_ready()
        new_round = self._next_round()
        graded += self._reuse()
        self._metrics.check(is_last=self.schedule is None)
        shards = self._release(self.window(workers, jobs))
        # A round that is wholly reused also releases nothing, though the budget is not spent.
        if self._budget and self.schedule and self.released == self.done < self.schedule.stop:
            self._judge.cut_short(self.schedule.round)
            self.schedule = None
            return Advance(graded, shards, new_round, self._budget.ended(self._summary()))
        return Advance(graded, shards, new_round, self._summary())

    def _grade_ready(self) -> list[Episodes]:
        graded = []
        while self.schedule and self.done in self._delivered:
            episodes = self.schedule.episodes(self.done, self._delivered.pop(self.done))
            self.grade(episodes)
            graded.append(episodes)
            if self._judge.decided:
                break
        return graded

    def _next_round(self) -> Round | None:
        """Ask the judge for a round, if the current one is over. Returns the round that began."""
        if self.schedule and self.done < self.schedule.stop and not self._judge.decided:
            return None
        self.schedule = None
        round_ = None if self._judge.decided else self._judge.next_round()
        if not round_:
            return None
        if self._budget:
            round_ = self._budget.interleaved(round_)
        self.begin_round(round_)
        return round_

    def _reuse(self) -> list[Episodes]:
        """Grade the next episodes at once, as far as they were played before."""
        reused: list[Episodes] = []
        while self.schedule and self.done == self.released < self.schedule.stop:
            episodes = self.played_before.known(self.schedule, self.done)
            if not episodes or len(reused) == WINDOW_PER_WORKER:
                break
            self.grade(episodes)
            self.released = self.done
            reused.append(episodes)
        return reused

    def _release(self, window: int) -> list[Shard]:
        schedule = self.schedule
        if not schedule or (self._budget and self.released > self.done):
            return []
        shard_size = max(schedule.shard_size, self._plan.rotation)
        due = schedule.shards(self.released, self.done + window * shard_size)
        if self._budget:
            shards = self._budget.wave(due)
        else:
            shards = list(self.played_before.up_to_known(schedule, due))
        self.released += sum(map(len, shards))
        return shards

    def _summary(self) -> Summary:
        summary = self._metrics.describe(self._totals.added_to(self._judge.summary()))
        if self._plan.reuse is not Reuse.OFF:
            summary = summary.of(summary, reused_episodes=self._reused)
        if self._inference:
            inference = min(self._inference) if len(self._inference) == 1 else "mixed"
            summary = summary.of(summary, inference=inference)
        if self._machines:
            machines = sorted(self._machines, key=lambda machine: (machine.cpu, machine.key))
            summary = summary.of(summary, machines=list(map(asdict, machines)))
        warnings = self._warnings + summary.warnings
        if self._judge.decided and self._plan.uses_models and self.released > self.done:
            warnings.append(
                f"Up to {self.released - self.done:,} more games had begun when it was decided. "
                "Neither they nor their tokens are counted."
            )
        return summary.of(summary, warnings=warnings)
