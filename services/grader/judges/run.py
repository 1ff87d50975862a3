"""A run: one pairing, a number of episodes or a precision, and a grade for each player."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import repeats
from scrimmage.services.grader.judges.judge import NO_FLOOR, Judge
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.distribution import Distribution
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.documents import ABSENT
from scrimmage.shared.contracts.results.runs import (
    Histogram,
    NotableEpisodes,
    PlayerGrade,
    RunSummary,
)
from scrimmage.shared.scores import normalized, skill

_BLOCK_ROTATIONS = 2**15
"""Sums are taken over blocks of this size, so that rounding does not depend on shard sizes."""
_FIRST_ROTATIONS = 16
_GROWTH = (1.1, 4)
"""On the way to a precision, each round multiplies the episodes by a factor within these."""


@dataclass(frozen=True)
class _Totals:
    means: tuple[Moments, ...]
    """For each player, over rotations."""
    returns: tuple[Distribution, ...]
    distinct: Distinct

    def including(
        self, returns: NDArray[np.float64], hashes: NDArray[np.uint64], plan: Plan
    ) -> "_Totals":
        """`returns` is `[players, episodes]` and `hashes` is `[episodes]`."""
        rotation = plan.rotation
        rotations = np.mean([returns[:, k::rotation] for k in range(rotation)], axis=0)
        added = (Moments.of(own, plan.spec.task_count) for own in rotations)
        return _Totals(
            tuple(old + new for old, new in zip(self.means, added, strict=True)),
            tuple(old.including(new) for old, new in zip(self.returns, returns, strict=True)),
            self.distinct.including(hashes),
        )


class RunJudge(Judge):
    def __init__(self, plan: Plan, episodes: int, precision: float | None = None) -> None:
        """With a `precision`, which is half the interval to reach, `episodes` is the limit."""
        self._plan = plan
        self._precision = precision
        self._wanted = episodes
        players = len(plan.players)
        block = min(episodes, plan.spec.whole_passes(_BLOCK_ROTATIONS) * plan.rotation)
        self._totals = _Totals((Moments(),) * players, (Distribution(),) * players, Distinct())
        self._block_returns = np.empty((players, block))
        self._block_hashes = np.empty(block, np.uint64)
        self._filled = 0
        self._done = 0
        self._truncated = 0
        self._wins = np.zeros(players, np.int64)
        self._best = self._worst = (-np.inf, 0)
        self._first_returns = np.empty(block)
        self._first_numbers = np.empty(block, np.int64)

    def next_round(self) -> Round | None:
        more = min(self._needed(), self._wanted) - self._done
        if more <= 0:
            return None
        pairing = np.arange(len(self._plan.players), dtype=np.int32)
        return Round(pairing[None], np.array([more], np.int64), np.array([self._done], np.int64))

    def add(self, round_: Round, episodes: Episodes) -> None:
        if not len(episodes):
            return
        self._note_extremes(episodes.returns[:, 0], episodes.start)
        self._done += len(episodes)
        self._truncated += int(episodes.truncated.sum())
        winners = episodes.winner[episodes.winner != NO_WINNER]
        self._wins += np.bincount(winners, minlength=len(self._wins))
        returns = episodes.returns
        hashes = repeats.fingerprints(episodes)
        while len(hashes):
            taken = min(len(hashes), len(self._block_hashes) - self._filled)
            room = slice(self._filled, self._filled + taken)
            self._block_returns[:, room] = returns[:taken].T
            self._block_hashes[room] = hashes[:taken]
            returns = returns[taken:]
            hashes = hashes[taken:]
            self._filled = room.stop
            if self._filled == len(self._block_hashes):
                self._totals = self._all()
                self._filled = 0

    def summary(self) -> RunSummary:
        totals = self._all()
        players = [self._player(totals, index) for index in range(len(self._wins))]
        summary = RunSummary(
            distinct_episodes=self._distinct(totals),
            truncated_episodes=self._truncated,
            approximate=_approximate(totals),
            warnings=self._warnings(totals),
            players=players,
            notable=self._notable(totals.returns[0]) if self._done else None,
        )
        if self._precision is None:
            return summary
        reached = self._is_precise(totals)
        return summary.of(summary, precision=self._precision, precision_reached=reached)

    def _needed(self) -> int:
        """How many episodes should have been played after the next round."""
        if self._precision is None:
            return self._wanted
        if not self._done:
            return _FIRST_ROTATIONS * self._plan.spec.task_count * self._plan.rotation
        totals = self._all()
        if self._is_precise(totals):
            return self._done
        least, most = (factor * totals.means[0].count for factor in _GROWTH)
        rotations = math.ceil(min(max(self._rotations_for(totals), least), most))
        return self._plan.spec.whole_passes(rotations) * self._plan.rotation

    def _rotations_for(self, totals: _Totals) -> int:
        """About how many rotations in all would give every player the precision."""
        assert self._precision
        limits = self._plan.limits()
        return max(means.count_for(sample, limits, self._precision) for sample in totals.means)

    def _is_precise(self, totals: _Totals) -> bool:
        assert self._precision
        if not self._has_interval(totals):
            return self._is_one_game(totals)
        low, high = means.interval(Moments.stacked(totals.means), self._plan.limits())
        return bool((high - low).max() <= 2 * self._precision)

    def _distinct(self, totals: _Totals) -> int:
        return min(totals.distinct.count, self._done)

    def _is_one_game(self, totals: _Totals) -> bool:
        """Whether all rotations were the same, in an environment that adds no chance."""
        repeated = self._distinct(totals) <= self._plan.rotation < self._done
        return repeated and repeats.is_seedless(self._plan)

    def _has_interval(self, totals: _Totals) -> bool:
        return totals.means[0].fewest > 1 and not self._is_one_game(totals)

    def _all(self) -> _Totals:
        returns = self._block_returns[:, : self._filled]
        hashes = self._block_hashes[: self._filled]
        return self._totals.including(returns, hashes, self._plan)

    def _note_extremes(self, returns: NDArray[np.float64], start: int) -> None:
        # The episode number is negated, so that `max` breaks a tie for the earliest episode.
        best = int(returns.argmax())
        worst = int(returns.argmin())
        self._best = max(self._best, (returns[best], -start - best))
        self._worst = max(self._worst, (-returns[worst], -start - worst))
        room = self._first_returns[self._done : self._done + len(returns)]
        room[:] = returns[: len(room)]
        self._first_numbers[self._done : self._done + len(room)] = start + np.arange(len(room))

    def _notable(self, returns: Distribution) -> NotableEpisodes:
        distances = np.abs(self._first_returns[: self._done] - returns.median())
        typical = self._first_numbers[distances.argmin()]
        return NotableEpisodes(best=-self._best[1], worst=-self._worst[1], typical=int(typical))

    def _warnings(self, totals: _Totals) -> list[str]:
        warnings = []
        distinct = self._distinct(totals)
        is_one_game = self._is_one_game(totals)
        if is_one_game or (self._done and repeats.are_few(distinct, self._done)):
            consequence = ", so there is no interval" if is_one_game else ""
            warnings.append(repeats.warning(self._plan, distinct, self._done, consequence))
        if self._has_interval(totals) and self._plan.limits().are_unknown:
            warnings.append(NO_FLOOR)
        if self._precision and self._done >= self._wanted and not self._is_precise(totals):
            tasks = self._plan.spec.task_count
            needed = means.rough_count(self._rotations_for(totals) * self._plan.rotation / tasks)
            where = "for each task" if tasks > 1 else "in all"
            warnings.append(
                f"The limit of {self._wanted // tasks:,} episodes came before a precision of "
                f"+/-{self._precision:g}, so the interval is wider. That would take about "
                f"{needed:,} episodes {where}: raise `episodes=N`."
            )
        return warnings

    def _player(self, totals: _Totals, index: int) -> PlayerGrade:
        plan = self._plan
        moments = totals.means[index]
        returns = totals.returns[index]
        mean = moments.mean if self._done else None
        interval = floor = None
        if self._has_interval(totals):
            interval = [float(end) for end in means.interval(moments, plan.limits())]
            floor = float(means.extremes(moments, plan.limits())[0])
        wins = int(self._wins[index])
        decided = int(self._wins.sum())
        alone = len(self._wins) == 1
        return PlayerGrade(
            policy=plan.players[index].name,
            policy_id=plan.policy_id(index),
            mean_return=mean,
            mean_return_ci95=interval,
            return_floor=floor,
            iqm_return=returns.interquartile_mean() if self._done else None,
            normalized_return=normalized(mean, plan.bounds),
            wins=None if alone else wins,
            draws=None if alone else self._done - decided,
            losses=None if alone else decided - wins,
            return_histogram=Histogram.of(returns.histogram()) if self._done else None,
            skill=skill(mean, plan.spec.skill_bounds) if plan.spec.skill_bounds else ABSENT,
        )


def _approximate(totals: _Totals) -> list[str]:
    """The fields that are estimated from a sketch, because there were too many values to keep."""
    fields = [] if totals.distinct.exact else ["distinct_episodes"]
    if not all(returns.exact for returns in totals.returns):
        fields += ["iqm_return", "return_histogram"]
    return fields
