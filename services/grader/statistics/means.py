"""The interval of a mean, and of a difference of means, with room for an unseen episode.

Trained policies mostly succeed and sometimes fail badly, so a small sample often has no failure in
it, and Student's interval is then far too narrow. This is Gaffke's bound instead: add one unseen
episode, at a floor for the lower end and at a ceiling for the upper, weigh all episodes by a flat
Dirichlet distribution, and take a quantile of the weighted mean.

Nothing is drawn at random. The sample is replaced by two values with the same count, mean, variance
and skewness, and the quantile comes from a saddlepoint approximation. So the cost does not grow
with the sample, and a rate gets Clopper and Pearson's interval. All functions work on arrays.

A suite's interval is stratified. Each episode counts by its distance from its own task's mean, and
the unseen episode belongs to the task in which it would be furthest from that mean. Without
known bounds, it is then widened as Student's interval widens the normal one.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.limits import Limits

Ends = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The lower and the upper ends, each `[...]`."""

_GUESSED_WEIGHT = 0.5
"""The unseen episode's weight where its limits are guessed. Within known bounds it has a weight of
1, as in Gaffke's bound. Half of that still covers real returns, with narrower intervals."""
_GROWTHS = 2 ** np.arange(0, 40, 1 / 16)
"""The factors by which a sample is imagined to grow, to find how large it must be."""
_LOG_TILTS = (-16.0, 48.0)
_BISECTIONS = 32
_normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def interval(sample: Moments, limits: Limits, error: ArrayLike = 0.05) -> Ends:
    """The interval of the mean. Each end is wrong with a chance of `error / 2`."""
    ends = [extremes(*task) for task in _each_task(limits, sample)]
    return _stratified(sample, ends, _is_bounded(sample, limits), error)


def difference_interval(
    first: Moments, second: Moments, differences: Moments, limits: Limits, error: ArrayLike = 0.05
) -> Ends:
    """The interval of the mean of `first - second`, where both played the same seeds."""
    bounded = _is_bounded(first, limits) & _is_bounded(second, limits)
    ends = [_difference_extremes(*task) for task in _each_task(limits, first, second, differences)]
    return _stratified(differences, ends, bounded, error)


def extremes(sample: Moments, limits: Limits) -> Ends:
    """The floor and the ceiling: how bad and how good an unseen episode is assumed to be.

    They are the declared bounds, or 0 and 1 for a rate. Otherwise the floor is the mean of random
    play, and the ceiling is the best episode plus its distance from the mean. If an episode lies
    beyond a limit by some distance, the limit moves by twice that distance. A suite has the
    lowest of its tasks' floors, and the highest of their ceilings.
    """
    if sample.tasks:
        ends = np.array([extremes(*task) for task in _each_task(limits, sample)])
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    mean = np.asarray(sample.mean, np.float64)
    worst = np.minimum(sample.least, mean)
    best = np.maximum(sample.greatest, mean)
    random = mean if limits.random is None else limits.random
    low, high = limits.bounds or (random, mean)
    floor = np.minimum(low, 2 * worst - np.minimum(low, mean))
    ceiling = np.maximum(high, 2 * best - np.maximum(high, mean))
    if limits.bounds:
        return floor, ceiling
    # If all returns are equal and no better than random play, nothing shows how far they might
    # vary. They are then assumed to vary by their own size, and by at least 1.
    size = np.where((worst == best) & (mean <= random), np.maximum(np.abs(mean), 1), 0)
    ceiling = np.maximum(ceiling + size, random)
    if limits.random is None:
        floor = floor - size
    is_rate = _is_bounded(sample, limits)
    return np.where(is_rate, 0.0, floor), np.where(is_rate, 1.0, ceiling)


def difference_extremes(
    first: Moments, second: Moments, differences: Moments, limits: Limits
) -> Ends:
    """The least and the greatest difference that an unseen seed is assumed to give.

    In a suite, each task's differences are first shifted so that their mean is the suite's.
    """
    ends = [_difference_extremes(*task) for task in _each_task(limits, first, second, differences)]
    return _furthest(differences, ends) if differences.tasks else ends[0]


def _difference_extremes(
    first: Moments, second: Moments, differences: Moments, limits: Limits
) -> Ends:
    """Within known bounds, the players may be at opposite bounds. Otherwise one player is at its
    floor or ceiling, while the other plays as it usually does.
    """
    first_floor, first_ceiling = extremes(first, limits)
    second_floor, second_ceiling = extremes(second, limits)
    bounded = _is_bounded(first, limits) & _is_bounded(second, limits)
    least = np.minimum(first_floor - second.mean, first.mean - second_ceiling)
    greatest = np.maximum(first_ceiling - second.mean, first.mean - second_floor)
    return (
        np.where(bounded, first_floor - second_ceiling, np.minimum(least, differences.least)),
        np.where(bounded, first_ceiling - second_floor, np.maximum(greatest, differences.greatest)),
    )


def count_for(sample: Moments, limits: Limits, half_width: float) -> int:
    """About how many samples like these would give an interval of this `half_width`."""
    low, high = interval(sample.repeated(_GROWTHS), limits)
    return _first_count(sample.count, too_wide=high - low > 2 * half_width)


def count_for_gap(
    first: Moments, second: Moments, differences: Moments, limits: Limits, gap: float, error: float
) -> int:
    """About how many seeds like these would show that `first` is behind, if it is by `gap`."""
    larger = [sample.repeated(_GROWTHS) for sample in (first, second, differences)]
    _, high = difference_interval(larger[0], larger[1], larger[2], limits, error)
    return _first_count(differences.count, too_wide=high - differences.mean > gap)


def _first_count(count: int, too_wide: NDArray[np.bool_]) -> int:
    """`count` times the first of `_GROWTHS` at which an interval is no longer `too_wide`."""
    return math.ceil(count * _GROWTHS[min(int(too_wide.sum()), len(_GROWTHS) - 1)])


def more_needed(count: int, half_width: float, gap: float) -> int:
    """About how many more samples would shrink a normal interval's `half_width` to `gap`."""
    return rough_count(count * (min(half_width / gap, 1e9) ** 2 - 1))


def rough_count(estimate: float) -> int:
    """An estimated count, rounded up to two figures, and at least 1."""
    count = max(math.ceil(estimate), 1)
    unit = 10 ** max(len(str(count)) - 2, 0)
    return int(-(-count // unit) * unit)


def _is_bounded(sample: Moments, limits: Limits) -> NDArray[np.bool_]:
    """Whether bounds were declared, or the sample is a rate: all its values are 0 or 1."""
    if sample.tasks:
        return np.all([_is_bounded(*task) for task in _each_task(limits, sample)], axis=0)
    if limits.bounds or not 0 <= (limits.random or 0) <= 1:
        return np.full(np.shape(sample.mean), bool(limits.bounds))
    # Among values from 0 to 1, only zeros and ones reach this sum of squares.
    most_squares = sample.count * sample.mean * (1 - sample.mean)
    within = (sample.least >= 0) & (sample.greatest <= 1)
    return np.asarray(within & (sample.squares >= most_squares * (1 - 1e-9)))


def _each_task(limits: Limits, *samples: Moments) -> list[tuple[Any, ...]]:
    """For each task, its part of each of `samples`, and then its limits."""
    if not samples[0].tasks:
        return [(*samples, limits)]
    own_limits = limits.tasks or [limits] * len(samples[0].tasks)
    return list(zip(*(sample.tasks for sample in samples), own_limits, strict=True))


def _weights(suite: Moments) -> list[Any]:
    """For each task, what one of its episodes counts for. It is 1 where their counts are equal."""
    return [suite.count / len(suite.tasks) / np.maximum(task.count, 1) for task in suite.tasks]


def _furthest(suite: Moments, ends: list[Ends]) -> Ends:
    """The suite's mean, moved by the greatest distances from a task's mean to its `ends`."""
    tasks = zip(suite.tasks, ends, _weights(suite), strict=True)
    distances = np.array(
        [[(end - task.mean) * weight for end in own] for task, own, weight in tasks]
    )
    return suite.mean + distances[:, 0].min(axis=0), suite.mean + distances[:, 1].max(axis=0)


def _stratified(
    sample: Moments, ends: list[Ends], bounded: NDArray[np.bool_], error: ArrayLike
) -> Ends:
    """The interval of a sample that may be a suite's. `ends` has the extremes of each task."""
    if not sample.tasks:
        return _gaffke(sample, ends[0], bounded, error)
    squares = []
    cubes = 0
    for task, weight in zip(sample.tasks, _weights(sample), strict=True):
        # Distances from a task's own mean are too small, by Bessel's factor.
        scale = weight * np.sqrt(task.count / np.maximum(task.count - 1, 1))
        squares.append(task.squares * scale**2)
        cubes += task.cubes * scale**3
    centred = Moments(sample.count, sample.mean, sum(squares), cubes)
    low, high = _gaffke(centred, _furthest(sample, ends), bounded, error)
    floor, ceiling = np.mean(ends, axis=0)
    low = np.clip(low, floor, sample.mean)
    high = np.clip(high, sample.mean, ceiling)
    # A few episodes often understate their task's spread. Known bounds already allow for that.
    is_wide_enough = bounded | (centred.squares == 0)
    factor = np.where(
        is_wide_enough, 1, _student_factor(_degrees_of_freedom(sample, squares), error)
    )
    widened_low = sample.mean - factor * (sample.mean - low)
    return np.maximum(widened_low, floor), sample.mean + factor * (high - sample.mean)


def _degrees_of_freedom(suite: Moments, squares: list[Any]) -> Any:
    """Welch and Satterthwaite's, for a sum of the tasks' weighted `squares`."""
    total = np.where(sum(squares) > 0, sum(squares), 1)
    inverse = sum(
        (own / total) ** 2 / np.maximum(task.count - 1, 1)
        for task, own in zip(suite.tasks, squares, strict=True)
    )
    return 1 / np.where(inverse > 0, inverse, 1)


def _student_factor(freedom: Any, error: ArrayLike) -> Any:
    """Student's quantile over the normal one, by Wallace's approximation.

    scipy has the exact value, but importing it would delay the first result of every run.
    """
    z = -_normal_quantile(np.divide(error, 2))
    exponent = (z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom
    return np.sqrt(freedom * np.expm1(exponent)) / z


def _gaffke(sample: Moments, ends: Ends, bounded: NDArray[np.bool_], error: ArrayLike) -> Ends:
    low, high, low_count = _two_values(sample)
    low, high, low_count, high_count, unseen, floor, ceiling, z = np.broadcast_arrays(
        low,
        high,
        low_count,
        sample.count - low_count,
        np.where(bounded, 1.0, _GUESSED_WEIGHT),
        *ends,
        -_normal_quantile(np.divide(error, 2)),
    )
    # Both ends are found together, each as a distance from its own limit.
    distances = np.array([[low - floor, ceiling - low], [high - floor, ceiling - high]])
    counts = np.array([low_count, high_count])[:, None]
    above, below = _lower_quantile(np.maximum(distances, 0), counts, unseen, z)
    return np.minimum(floor + above, sample.mean), np.maximum(ceiling - below, sample.mean)


def _two_values(sample: Moments) -> tuple[Any, Any, Any]:
    """A low and a high value, and the count of the low one, that have the sample's moments."""
    variance = sample.squares / np.maximum(sample.count, 1)
    middle = sample.cubes / np.where(variance > 0, 2 * sample.squares, 1)
    half = np.sqrt(variance + middle * middle)
    low_share = (1 + middle / np.where(half > 0, half, 1)) / 2
    return sample.mean + middle - half, sample.mean + middle + half, sample.count * low_share


def _lower_quantile(
    values: NDArray[np.float64],
    counts: NDArray[np.float64],
    zeros: NDArray[np.float64],
    z: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The quantile `[...]` of a Dirichlet-weighted mean that lies `z` normal deviations down.

    The sample has `counts` of the `values` `[2, ...]`, which are not negative, and `zeros` of 0.
    A tilt divides each value's weight by `1 + tilt * value`, which lowers the mean. Bisection finds
    the tilt at which Barndorff-Nielsen's r*, the tilted mean's normal deviate, reaches `z`.
    """
    scale = values.max(axis=0)
    values = values / np.where(scale > 0, scale, 1)
    total = zeros + counts.sum(axis=0)
    step = (_LOG_TILTS[1] - _LOG_TILTS[0]) / 2
    log_tilt = np.full(scale.shape, _LOG_TILTS[0] + step)
    for _ in range(_BISECTIONS):
        factors = 1 / (1 + np.exp(log_tilt) * values)
        zero_ratio = total / (zeros + (counts * factors).sum(axis=0))
        ratios = factors * zero_ratio
        deviance = -2 * (zeros * np.log(zero_ratio) + (counts * np.log(ratios)).sum(axis=0))
        score = zeros * (zero_ratio - 1) ** 2 + (counts * (ratios - 1) ** 2).sum(axis=0)
        # Near the sample's own mean both vanish, and their ratio would be rounding error.
        deviance = np.maximum(deviance, 1e-4)
        root = np.sqrt(deviance)
        deviate = root + np.log(np.maximum(score, 1e-4) / deviance) / (2 * root)
        step /= 2
        log_tilt += np.where((deviate < z) | (root < 0.1), step, -step)
    return scale * (counts * ratios * values).sum(axis=0) / total
