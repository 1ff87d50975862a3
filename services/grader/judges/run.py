"""A run: one pairing, a set number of episodes, and a grade for each player."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import repeats
from scrimmage.services.grader.judges.judge import CONSTANT_RETURNS, Judge
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.distribution import Distribution
from scrimmage.services.grader.statistics.moments import Moments, unseen_share
from scrimmage.shared.contracts.documents import ABSENT
from scrimmage.shared.contracts.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs import Round
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.results import Histogram, NotableEpisodes, PlayerGrade, RunSummary
from scrimmage.shared.contracts.scores import normalized, skill

_BLOCK_ROTATIONS = 2**15
"""Sums are taken over blocks of this size, so that rounding does not depend on shard sizes."""


@dataclass(frozen=True)
class _Totals:
    means: tuple[Moments, ...]
    """For each player, over rotations."""
    returns: tuple[Distribution, ...]
    distinct: Distinct

    def including(
        self, returns: NDArray[np.float64], hashes: NDArray[np.uint64], rotation: int
    ) -> "_Totals":
        """`returns` is `[players, episodes]` and `hashes` is `[episodes]`."""
        rotations = np.mean([returns[:, k::rotation] for k in range(rotation)], axis=0)
        return _Totals(
            tuple(old + Moments.of(new) for old, new in zip(self.means, rotations, strict=True)),
            tuple(old.including(new) for old, new in zip(self.returns, returns, strict=True)),
            self.distinct.including(hashes),
        )


class RunJudge(Judge):
    def __init__(self, plan: Plan, episodes: int) -> None:
        self._plan = plan
        self._wanted = episodes
        players, block = len(plan.players), min(episodes, _BLOCK_ROTATIONS * plan.rotation)
        self._totals = _Totals((Moments(),) * players, (Distribution(),) * players, Distinct())
        self._block_returns = np.empty((players, block))
        self._block_hashes = np.empty(block, np.uint64)
        self._filled = 0
        self._done = 0
        self._truncated = 0
        self._wins = np.zeros(players, np.int64)
        self._best = self._worst = (-np.inf, 0)
        self._first_returns = np.empty(block)

    def next_round(self) -> Round | None:
        if self._done:
            return None
        pairing = np.arange(len(self._plan.players), dtype=np.int32)
        return Round(pairing[None], np.array([self._wanted], np.int64), np.zeros(1, np.int64))

    def add(self, round_: Round, episodes: Episodes) -> None:
        if not len(episodes):
            return
        self._note_extremes(episodes.returns[:, 0])
        self._done += len(episodes)
        self._truncated += int(episodes.truncated.sum())
        winners = episodes.winner[episodes.winner != NO_WINNER]
        self._wins += np.bincount(winners, minlength=len(self._wins))
        returns, hashes = episodes.returns, repeats.fingerprints(episodes)
        while len(hashes):
            taken = min(len(hashes), len(self._block_hashes) - self._filled)
            room = slice(self._filled, self._filled + taken)
            self._block_returns[:, room], self._block_hashes[room] = (
                returns[:taken].T,
                hashes[:taken],
            )
            returns, hashes, self._filled = returns[taken:], hashes[taken:], room.stop
            if self._filled == len(self._block_hashes):
                self._totals, self._filled = self._all(), 0

    def summary(self) -> RunSummary:
        totals = self._all()
        distinct = min(totals.distinct.count, self._done)
        repeated = distinct <= self._plan.rotation < self._done
        return RunSummary(
            distinct_episodes=distinct,
            truncated_episodes=self._truncated,
            approximate=_approximate(totals),
            warnings=self._warnings(totals, distinct, repeated),
            players=[self._player(totals, i, repeated) for i in range(len(self._wins))],
            notable=self._notable(totals.returns[0]) if self._done else None,
        )

    def _all(self) -> _Totals:
        returns, hashes = self._block_returns[:, : self._filled], self._block_hashes[: self._filled]
        return self._totals.including(returns, hashes, self._plan.rotation)

    def _note_extremes(self, returns: NDArray[np.float64]) -> None:
        # The episode number is negated, so that `max` breaks a tie for the earliest episode.
        best, worst = int(returns.argmax()), int(returns.argmin())
        self._best = max(self._best, (returns[best], -self._done - best))
        self._worst = max(self._worst, (-returns[worst], -self._done - worst))
        room = self._first_returns[self._done : self._done + len(returns)]
        room[:] = returns[: len(room)]

    def _notable(self, returns: Distribution) -> NotableEpisodes:
        typical = np.abs(self._first_returns[: self._done] - returns.median()).argmin()
        return NotableEpisodes(best=-self._best[1], worst=-self._worst[1], typical=int(typical))

    def _warnings(self, totals: _Totals, distinct: int, repeated: bool) -> list[str]:
        warnings, means = [], totals.means[0]
        if repeated or (self._done and repeats.are_few(distinct, self._done)):
            consequence = ", so there is no interval" if repeated else ""
            warnings.append(repeats.warning(self._plan, distinct, self._done, consequence))
        if means.count > 1 and not (repeated or means.variance or self._plan.spec.return_bounds):
            warnings.append(
                f"{CONSTANT_RETURNS} Others could still come "
                f"in up to {100 * unseen_share(means.count):.2g}% of episodes."
            )
        return warnings

    def _player(self, totals: _Totals, index: int, repeated: bool) -> PlayerGrade:
        plan, moments, returns = self._plan, totals.means[index], totals.returns[index]
        mean = moments.mean if self._done else None
        interval = None if repeated else moments.interval(plan.spec.return_bounds)
        wins, decided, alone = int(self._wins[index]), int(self._wins.sum()), len(self._wins) == 1
        return PlayerGrade(
            policy=plan.players[index].name,
            policy_id=plan.policy_id(index),
            mean_return=mean,
            mean_return_ci95=list(interval) if interval else None,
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
