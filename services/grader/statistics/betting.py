"""A sequential test of a mean difference that may be looked at after every seed, on any returns.

It tests by betting (Waudby-Smith and Ramdas, 2024). One bettor stakes on each difference lying
above the lead that should be rejected, and another on its lying below the lead that should be
accepted. A bettor who is wrong multiplies its wealth by k with a chance of at most 1/k, however
long it plays (Ville's inequality). Stakes are small enough to survive the unseen failure that
`means` allows for, so a run of perfect episodes is only weak evidence.

In a suite, the seeds take the tasks in turn, and the stakes stay the same for a whole pass over the
tasks. A bettor may then gain on some tasks, but not on a pass: the product of its expected gains is
at most what their mean would give. So the evidence is read only between passes.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.services.grader.statistics.sequential import Trend
from scrimmage.shared.limits import Limits

DEFAULT_EFFECT = 0.1
"""Without a margin, the lead to be detected, in standard deviations of the difference."""
_STOPPED_ERROR = 0.01
"""The test tends to stop when its lead is at an extreme, so an interval made for this error rate
holds about 95% of the time. One made for 5% held only 87% on returns with rare failures."""
_SEEDS_BEFORE_BETS = 4
_MOST_LOSS = 0.75
"""The share of its wealth that a bettor loses to an episode at the floor, at most."""


def bounds(alpha: float, beta: float) -> tuple[float, float]:
    """Reject where the evidence is below the first, and accept where it is above the second."""
    return math.log(beta), -math.log(alpha)


class _Bets(NamedTuple):
    """The leads that should be rejected and accepted, and the stake against each."""

    low: Any
    high: Any
    above_low: Any
    below_high: Any


@dataclass
class LeadTest:
    """Tests a lead of 0 against `-margin` or, with no margin, `DEFAULT_EFFECT` against 0."""

    limits: Limits
    margin: float | None
    new: Moments = field(default_factory=Moments)
    old: Moments = field(default_factory=Moments)
    differences: Moments = field(default_factory=Moments)
    log_wealth: NDArray[np.float64] = field(default_factory=lambda: np.zeros(2))
    """That of the bettor on accepting, and that of the bettor on rejecting."""

    def evidence(self, returns: NDArray[np.float64]) -> NDArray[np.float64]:
        """`[seeds]`: the evidence for accepting after each of `returns` `[2, seeds]` were added.

        It is the logarithm of the richer bettor's wealth, negated if that one bets on rejecting.
        A suite takes whole passes over its tasks, and its evidence is `[passes]`.
        """
        accepting, rejecting = np.maximum(self._log_wealth(returns), 0)
        return np.where(accepting >= rejecting, accepting, -rejecting)

    def add(self, returns: NDArray[np.float64]) -> None:
        """Count the new and the old policy's `returns` `[2, seeds]`."""
        self.log_wealth = self._log_wealth(returns)[:, -1]
        tasks = self.limits.task_count
        self.new += Moments.of(returns[0], tasks)
        self.old += Moments.of(returns[1], tasks)
        self.differences += Moments.of(returns[0] - returns[1], tasks)

    def interval(self) -> list[float]:
        """The 95% interval of the lead."""
        samples = self.new, self.old, self.differences
        ends = means.difference_interval(*samples, self.limits, _STOPPED_ERROR)
        return [float(end) for end in ends]

    def floor(self) -> float:
        """The lowest return that either policy was assumed to be capable of."""
        return float(means.extremes(Moments.stacked([self.new, self.old]), self.limits)[0].min())

    def hypotheses(self) -> tuple[float, float]:
        """The lead that should be rejected, and the one that should be accepted."""
        bets = self._bets(self.new, self.old, self.differences)
        return float(bets.low), float(bets.high)

    def trend(self) -> Trend:
        """How the evidence would move in the long run, if the differences went on as they have."""
        sample = self.differences
        bets = self._bets(self.new, self.old, sample, unseen=1 / 16)
        stakes = np.array([bets.above_low, bets.below_high])
        gaps = np.array([sample.mean - bets.low, bets.high - sample.mean])
        growth = stakes * gaps - stakes**2 * (sample.variance + gaps**2) / 2
        winner = int(growth.argmax())
        drift = max(growth[winner], 0) * (-1 if winner else 1)
        return Trend(float(drift), float(stakes[winner] ** 2 * sample.variance))

    def _log_wealth(self, returns: NDArray[np.float64]) -> NDArray[np.float64]:
        """`[2, passes]`. Each bet depends only on earlier passes, which is what makes it fair."""
        tasks = self.limits.task_count
        differences = returns[0] - returns[1]
        past = self.differences + Moments.running(differences, tasks)
        new = self.new + Moments.running(returns[0], tasks)
        old = self.old + Moments.running(returns[1], tasks)
        bets = self._bets(new, old, past)
        differences = differences.reshape(-1, tasks).T
        if past.tasks:
            # These shifts add up to zero. They remove the noise that unequal tasks would add.
            differences = differences - [task.mean - past.mean for task in past.tasks]
        gains = np.array(
            [bets.above_low * (differences - bets.low), bets.below_high * (bets.high - differences)]
        )
        gains *= past.fewest >= _SEEDS_BEFORE_BETS
        # An episode beyond the floor could ruin a bettor, so there the logarithm goes on straight.
        excess = np.minimum(gains + _MOST_LOSS, 0)
        steps = np.log1p(gains - excess) + excess / (1 - _MOST_LOSS)
        return self.log_wealth[:, None] + np.cumsum(steps.sum(axis=1), axis=1)

    def _bets(self, new: Moments, old: Moments, sample: Moments, unseen: float = 1) -> _Bets:
        """The bets after `sample`, whose variance is taken with `unseen` extreme differences."""
        least, greatest = means.difference_extremes(new, old, sample, self.limits)
        reach = np.maximum((greatest - least) / 2, 1e-30)
        variance = (sample.squares + unseen * reach**2) / (sample.count + 1)
        low = -(self.margin or 0.0)
        high = 0.0 if self.margin else DEFAULT_EFFECT * np.sqrt(variance)
        standard_error = np.sqrt(variance / (sample.count + 1))

        def stake(seen_gap: Any, worst_loss: Any) -> Any:
            # Kelly's stake, for the gap between the hypotheses or a wider one that is clearly seen.
            gap = np.maximum(high - low, seen_gap - standard_error)
            return 1 / np.maximum(variance / gap + gap, worst_loss / _MOST_LOSS)

        above_low = stake(sample.mean - low, low - least)
        return _Bets(low, high, above_low, stake(high - sample.mean, greatest - high))
