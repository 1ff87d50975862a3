"""Aggregates over training seeds and environments (Agarwal et al. 2021), with 95% intervals.

Environments count equally, however many seeds each has. They are taken as fixed, so an interval
is about the seeds alone. Every function keeps the leading axes of its scores.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from scrimmage.shared.comparisons.scores import Counts, Floats, Scores

_MEDIAN_DRAWS = 401
# These three were chosen by `benchmarks/seed_intervals.py`, so that its intervals hold.
_BIAS_MARGIN = 2
"""The error of observed bounds has a long tail, so intervals allow for this many times its size."""
_RANK_BIAS = 0.2
"""The share of that allowance that the IQM needs, since it ignores how far out a run lies."""
_TOGETHER = 0.3
"""The share of their own intervals by which all environments' means may err to one side."""


class Estimate(NamedTuple):
    value: Floats
    low: Floats
    """Both ends are NaN if an environment has only one seed."""
    high: Floats

    def plain(self) -> tuple[Any, Any]:
        """The values and their intervals, as JSON holds them."""
        return np.asarray(self.value).tolist(), self._intervals()

    def _intervals(self) -> Any:
        """As nested lists that end in `[low, high]`, or in None where there is no interval."""
        pairs = np.stack([self.low, self.high], axis=-1).reshape(-1, 2).tolist()
        flat = np.fromiter((pair if pair[0] <= pair[1] else None for pair in pairs), object)
        return flat.reshape(np.shape(self.value)).tolist()


def mean(scores: Scores) -> Estimate:
    """The mean of the environments' means."""
    limits = scores.reach, scores.possible, scores.beyond
    return _mean(scores.means, scores.variances_of_means, scores.sizes, *limits)


def env_means(scores: Scores) -> Estimate:
    """`[..., envs]`: the mean in each environment."""
    means = scores.means[..., None]
    variances = scores.variances_of_means[..., None]
    limits = (each[..., None] for each in (scores.reach, scores.possible, scores.beyond))
    return _mean(means, variances, scores.sizes[:, None], *limits)


def optimality_gap(scores: Scores) -> Estimate:
    """How far the mean falls short of 1, with no credit for scores above it."""
    value, low, high = mean(scores.capped(1))
    return Estimate(1 - value, 1 - high, 1 - low)


def profile(scores: Scores, thresholds: Floats) -> Estimate:
    """`[thresholds, ...]`: the share of runs above each threshold."""
    return mean(scores.as_rates(np.less.outer(thresholds, scores.values)))


def median(scores: Scores) -> Estimate:
    """The median of the environments' means."""
    means, lows, highs = env_means(scores)
    below = (means - lows)[..., None, :]
    above = (highs - means)[..., None, :]
    errors = _errors(len(scores.sizes))
    drawn = np.median(means[..., None, :] + errors * np.where(errors < 0, below, above), axis=-1)
    low, high = np.quantile(drawn, [0.025, 0.975], axis=-1)
    # Skewed means err to one side together, which independent errors would not allow for.
    low = np.minimum(low, np.median(means + _TOGETHER * (lows - means), axis=-1))
    high = np.maximum(high, np.median(means + _TOGETHER * (highs - means), axis=-1))
    least, most = np.median(scores.possible, axis=-1)
    return Estimate(np.median(means, axis=-1), np.maximum(low, least), np.minimum(high, most))


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of all n scores but the n // 4 lowest and highest.

    Each end of the interval is the mean of another half of the runs, lower or higher by as many
    ranks as are in doubt (Woodruff's method for a quantile). Unseen seeds fill the ranks that lie
    beyond the runs.
    """
    sizes = scores.sizes
    runs = int(scores.sizes.sum())
    order = np.argsort(scores.values, axis=-1)
    ordered = np.take_along_axis(scores.values, order, axis=-1)
    least, most = scores.reach.mean(axis=-1, keepdims=True)
    ladder = [np.minimum(least, ordered[..., :1]), ordered, np.maximum(most, ordered[..., -1:])]
    steps = np.concatenate(ladder, axis=-1)
    shares = np.cumsum(np.repeat(1 / sizes / len(sizes), sizes)[order], axis=-1)
    edges = np.concatenate([np.zeros_like(least), shares, np.full_like(least, np.inf)], axis=-1)

    def mean_between(start: Any, width: float) -> Floats:
        start = np.asarray(start)[..., None]
        weights = np.diff(np.clip(edges - start, 0, width), prepend=0) / width
        middle = ordered[..., runs // 2]
        return middle + (weights * (steps - middle[..., None])).sum(axis=-1)

    cut = runs // 4
    value = mean_between(cut / runs, 1 - 2 * cut / runs)
    first = ordered[..., cut, None]
    third = ordered[..., -cut - 1, None]
    # Where the middle half is all one score, the doubt is about how many runs differ from it.
    varies = third > first
    winsorised = (np.clip(scores.values, first, third) - first) / np.where(varies, third - first, 1)
    ranks = replace(scores, beyond=_RANK_BIAS * scores.beyond)
    lower = mean(ranks.as_rates(np.where(varies, winsorised, scores.values >= first)))
    upper = mean(ranks.as_rates(np.where(varies, winsorised, scores.values > third)))
    low = np.minimum(mean_between(0.25 - (lower.value - lower.low), 0.5), value)
    high = np.maximum(mean_between(0.25 + (upper.high - upper.value), 0.5), value)
    # Equal runs do not prove that all runs are equal, so they get the allowance of a mean.
    unseen = (low == high) * _unseen_share(sizes.sum())
    low = low - unseen * (value - steps[..., 0])
    high = high + unseen * (steps[..., -1] - value)
    return Estimate(value, low, high)


def _mean(
    means: Floats, variances: Floats, sizes: Counts, reach: Floats, possible: Floats, beyond: Floats
) -> Estimate:
    """Welch's interval over the last axis, widened at each end for the seeds that were not seen."""
    envs = means.shape[-1]
    total = variances.sum(axis=-1, keepdims=True)
    freedom = np.maximum(sizes - 1, 1)
    shares = np.where(total > 0, variances / np.where(total > 0, total, 1), 1 / envs)
    student = stdtrit(1 / (shares**2 / freedom).sum(axis=-1), 0.975)
    welch = student * np.sqrt(total[..., 0]) / envs

    # Unseen seeds may be common in one environment, or rare in all of them.
    distances = np.abs(reach - means)
    in_one = (_unseen_share(sizes) * distances).max(axis=-1) / envs
    in_all = _unseen_share(sizes.sum(axis=-1)) * distances.mean(axis=-1)
    # With one environment, the bounds only change the unit.
    bias = _BIAS_MARGIN * (beyond * distances).mean(axis=-1) * (1 - 1 / envs)
    margins = np.hypot(welch, np.maximum(in_one, in_all)) + bias
    below, above = np.where(sizes.min(axis=-1) > 1, margins, np.nan)
    value = means.mean(axis=-1)
    least, most = possible.mean(axis=-1)
    return Estimate(
        value, np.clip(value - below, least, value), np.clip(value + above, value, most)
    )


def _unseen_share(seeds: Counts) -> Floats:
    """How common an outcome can be that none of `seeds` showed: Jeffreys' 97.5% bound."""
    return betaincinv(0.5, seeds, 0.975)


@lru_cache(1)
def _errors(envs: int) -> Floats:
    """`[draws, envs]`: independent normal errors, of which 95% lie between -1 and 1."""
    levels = np.linspace(0, 1, _MEDIAN_DRAWS).clip(0.001, 0.999)
    errors = np.tile(ndtri(levels)[:, None] / ndtri(0.975), envs)
    return np.random.default_rng(0).permuted(errors, axis=0)
