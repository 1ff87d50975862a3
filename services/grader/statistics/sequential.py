"""Sequential probability ratio tests: the evidence for a hypothesis after every sample."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.grader.statistics import elo

_UNSEEN = 1e-3
"""An unseen outcome gets this count, so that neither hypothesis has a likelihood of zero."""


class Trend(NamedTuple):
    """The mean and the variance of what one more sample adds to a test's evidence."""

    drift: float
    variance: float


def bounds(alpha: float, beta: float) -> tuple[float, float]:
    """Wald's bounds on the log-likelihood ratio: reject below the first, accept above the second.

    `alpha` is the rate of false acceptance and `beta` that of false rejection.
    """
    return math.log(beta / (1 - alpha)), math.log((1 - beta) / alpha)


def elo_llr(counts: ArrayLike, elo0: float, elo1: float) -> NDArray[np.float64]:
    """The generalised log-likelihood ratio `[...]` of `elo1` to `elo0`.

    `counts` is `[..., outcomes]`, from worst to best.
    """
    counts = np.maximum(counts, _UNSEEN)
    return _log_likelihood(counts, elo1) - _log_likelihood(counts, elo0)


def elo_trend(counts: ArrayLike, elo0: float, elo1: float) -> Trend:
    """How `elo_llr` moves with each further sample like those in `counts` `[outcomes]`."""
    scores = elo.outcome_scores(np.size(counts))
    counts = np.add(counts, 1 / len(scores))  # One more sample keeps the variance above zero.
    mean = np.average(scores, weights=counts)
    variance = np.average((scores - mean) ** 2, weights=counts)
    low, high = map(elo.expected_score, (elo0, elo1))
    slope = (high - low) / variance
    return Trend(slope * (mean - (low + high) / 2), slope**2 * variance)


def samples_to_decide(llr: float, bounds: tuple[float, float], trend: Trend) -> float:
    """The expected number of further samples until `llr` reaches a bound, by Wald's identity."""
    behind, ahead = (abs(bound - llr) for bound in (bounds if trend.drift > 0 else bounds[::-1]))
    drift = abs(trend.drift)
    variance = max(trend.variance, 1e-12)
    pull = 2 * drift / variance
    if pull * (ahead + behind) < 1e-6:
        return ahead * behind / variance
    chance = math.expm1(-pull * behind) / math.expm1(-pull * (ahead + behind))
    return (chance * ahead - (1 - chance) * behind) / drift


def _log_likelihood(counts: NDArray[np.float64], difference: float) -> NDArray[np.float64]:
    """The greatest log-likelihood given the expected score of `difference`, less a constant.

    Its probabilities are the observed shares over `1 + tilt * gaps`, for the one tilt that gives
    the gaps a mean of zero.
    """
    gaps = elo.outcome_scores(counts.shape[-1]) - elo.expected_score(difference)
    low, high = (np.full((*counts.shape[:-1], 1), -1 / gap) for gap in (gaps[-1], gaps[0]))
    for _ in range(44):
        tilt = (low + high) / 2
        too_small = (counts * gaps / (1 + tilt * gaps)).sum(axis=-1, keepdims=True) > 0
        low = np.where(too_small, tilt, low)
        high = np.where(too_small, high, tilt)
    return -(counts * np.log1p(tilt * gaps)).sum(axis=-1)
