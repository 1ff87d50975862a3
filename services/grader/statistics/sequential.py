"""Sequential probability ratio tests: the evidence for a hypothesis after every sample."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.grader.statistics import elo

_UNSEEN = 1e-3
"""An unseen outcome gets this count, so that neither hypothesis has a likelihood of zero."""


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


def mean_llr(
    count: ArrayLike, mean: ArrayLike, variance: ArrayLike, mean0: ArrayLike, mean1: ArrayLike
) -> NDArray[np.float64]:
    """The log-likelihood ratio of `mean1` to `mean0`, for a sample mean that is about normal."""
    middle = np.add(mean0, mean1) / 2
    return np.multiply(count, np.subtract(mean1, mean0)) * np.subtract(mean, middle) / variance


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
        low, high = np.where(too_small, tilt, low), np.where(too_small, high, tilt)
    return -(counts * np.log1p(tilt * gaps)).sum(axis=-1)
