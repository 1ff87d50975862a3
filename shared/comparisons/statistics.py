"""Statistics over training seeds and environments (Agarwal et al. 2021), with 95% intervals.

`Scores` has an array `[seeds]` for each environment. Environments count equally, however many
seeds each has. They are taken as fixed, so an interval is about the seeds alone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Floats = NDArray[np.float64]
Scores = Sequence[Floats]
RESAMPLES = 2000
_BLOCK_SCORES = 2**16


class Estimate(NamedTuple):
    value: float
    ci95: list[float] | None
    """None if an environment has only one seed."""


def mean(scores: Scores) -> Estimate:
    """The mean of the environments' means, with Welch's interval: Student's, if there is one."""
    value = float(np.mean([seeds.mean() for seeds in scores]))
    if _lacks_seeds(scores):
        return Estimate(value, None)
    deviation = np.sqrt(_variances_of_means(scores).sum()) / len(scores)
    return _around(value, deviation * _student(scores))


def optimality_gap(scores: Scores) -> Estimate:
    """How far the mean falls short of 1, with no credit for scores above it."""
    return _within(mean([1 - np.minimum(seeds, 1) for seeds in scores]), 0, np.inf)


def share_above(scores: Scores, threshold: float) -> Estimate:
    """One point of a performance profile."""
    return _within(mean([(seeds > threshold).astype(float) for seeds in scores]), 0, 1)


def median(scores: Scores) -> Estimate:
    """The median of the environments' means."""
    means = np.array([seeds.mean() for seeds in scores])
    value = float(np.median(means))
    if _lacks_seeds(scores):
        return Estimate(value, None)
    # Each mean varies as Student's t, which resampling so few seeds would understate.
    freedom = _sizes(scores) - 1
    errors = np.random.default_rng(0).standard_t(freedom, (RESAMPLES, len(scores)))
    deviations = np.sqrt(_variances_of_means(scores))
    half = np.quantile(np.abs(np.median(means + errors * deviations, axis=1) - value), 0.95)
    # Skewed means err to one side together, which independent errors would not allow for.
    shift = stdtrit(freedom, 0.975) * deviations / 2
    ends = min(value - half, np.median(means - shift)), max(value + half, np.median(means + shift))
    return Estimate(value, list(map(float, ends)))


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of all n scores but the n // 4 lowest and highest.

    With few seeds the percentile bootstrap is too narrow, so each of its ends is moved outwards by
    Bessel's correction and by the ratio of Student's t to the normal quantile.
    """
    pooled, sizes = np.concatenate(scores), _sizes(scores)
    order, cut = np.argsort(pooled), len(pooled) // 4
    weights = np.repeat(1 / sizes / len(sizes), sizes)

    def trimmed(counts: NDArray[np.int64]) -> Floats:
        """`counts` is `[samples, scores]`: how often each sample holds each score."""
        share = cut / len(pooled)
        ends = np.clip(np.cumsum((counts * weights)[:, order], axis=1), share, 1 - share)
        offsets = pooled[order] - pooled[order[cut]]
        return pooled[order[cut]] + np.diff(ends, prepend=share) @ offsets / (1 - 2 * share)

    value = float(trimmed(np.ones((1, len(pooled)), np.int64))[0])
    if _lacks_seeds(scores):
        return Estimate(value, None)
    winsorised = [np.clip(seeds, *pooled[order[[cut, -cut - 1]]]) for seeds in scores]
    widening = np.sqrt(np.mean(sizes / (sizes - 1))) * _student(winsorised) / ndtri(0.975)
    resampled = np.concatenate([trimmed(counts) for counts in _resampled_counts(sizes)])
    low, high = np.quantile(resampled, [0.025, 0.975]) - value
    return Estimate(value, (value + widening * np.array([min(low, 0), max(high, 0)])).tolist())


def improvement(first: Scores, second: Scores) -> Estimate:
    """The chance that a seed of `first` beats one of `second`, with ties as half.

    The interval is Newcombe's (2006, method 5), which keeps its width where every seed wins, as a
    bootstrap does not. It is widened where DeLong's variance is the larger.
    """
    wins = [_share_beaten(x, y) for x, y in zip(first, second, strict=True)]
    value = float(np.mean([shares.mean() for shares in wins]))
    if _lacks_seeds([*first, *second]):
        return Estimate(value, None)
    chances = np.append(np.linspace(0, 1, 2001), value)[:, None]
    losses = [_share_beaten(y, x) for x, y in zip(first, second, strict=True)]
    m, n = _sizes(first), _sizes(second)
    overlap = (1 - chances) / (2 - chances) + chances / (1 + chances)
    variance = (chances * (1 - chances) * (1 + ((m + n) / 2 - 1) * overlap) / (m * n)).sum(axis=1)
    observed = _variances_of_means(wins + losses).sum()
    variance *= max(1, observed / variance[-1]) if observed else 1
    inside = chances[np.abs(chances[:, 0] - value) * len(wins) <= ndtri(0.975) * np.sqrt(variance)]
    return Estimate(value, [float(inside.min()), float(inside.max())])


def _share_beaten(seeds: Floats, others: Floats) -> Floats:
    """For each of `seeds`, the share of `others` below it, with ties as half."""
    others = np.sort(others)
    return (others.searchsorted(seeds) + others.searchsorted(seeds, "right")) / (2 * len(others))


def _resampled_counts(sizes: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Blocks of `[samples, scores]`: seeds drawn with replacement, within each environment."""
    rng, total = np.random.default_rng(0), int(sizes.sum())
    block = max(_BLOCK_SCORES // total, 1)
    for start in range(0, RESAMPLES, block):
        samples = min(block, RESAMPLES - start)
        draws = rng.random((samples, total)) * np.repeat(sizes, sizes)
        places = draws.astype(np.int64) + np.repeat(np.cumsum(sizes) - sizes, sizes)
        places += total * np.arange(samples)[:, None]
        yield np.bincount(places.ravel(), minlength=places.size).reshape(places.shape)


def _sizes(scores: Scores) -> NDArray[np.int64]:
    return np.array([len(seeds) for seeds in scores])


def _student(scores: Scores) -> float:
    """Student's t at 97.5%, with Welch and Satterthwaite's degrees of freedom."""
    variances, freedom = _variances_of_means(scores), _sizes(scores) - 1
    if not variances.any():
        return float(stdtrit(freedom.min(), 0.975))
    shares = variances / variances.sum()
    return float(stdtrit(1 / (shares**2 / freedom).sum(), 0.975))


def _variances_of_means(scores: Scores) -> Floats:
    # Measured from the first value, equal values have a spread of exactly zero.
    return np.array([(seeds - seeds[0]).var(ddof=1) / len(seeds) for seeds in scores])


def _lacks_seeds(scores: Scores) -> bool:
    return min(map(len, scores)) < 2


def _around(value: float, half: float) -> Estimate:
    return Estimate(value, [float(value - half), float(value + half)])


def _within(estimate: Estimate, low: float, high: float) -> Estimate:
    ends = estimate.ci95 and [float(min(max(end, low), high)) for end in estimate.ci95]
    return Estimate(estimate.value, ends)
