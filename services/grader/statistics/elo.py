"""The Elo scale: scores to differences and back, and the classic online update."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.grader.statistics.moments import Z95

ELO_PER_UNIT = 400 / math.log(10)
"""The Elo points in one unit of log-odds."""
START = 1000.0


def expected_score(difference: float) -> float:
    return 0.5 + 0.5 * math.tanh(difference / ELO_PER_UNIT / 2)


def difference(score: float) -> float:
    """The Elo difference at which `score`, strictly between 0 and 1, is expected."""
    return ELO_PER_UNIT * math.log(score / (1 - score))


def outcome_scores(outcomes: int) -> NDArray[np.float64]:
    """The scores of 3 outcomes of a game, or 5 of a pair of games, from worst to best."""
    return np.linspace(0, 1, outcomes)


def estimate(counts: ArrayLike) -> tuple[float, float | None, float | None]:
    """An Elo difference with the ends of its 95% interval, from counts `[outcomes]`.

    An end is None where the games set no limit.
    """
    counts = np.asarray(counts, float)
    scores = outcome_scores(len(counts))
    if np.count_nonzero(counts) == 1:
        # Without any spread, the estimate may be infinite and the interval would be a point.
        counts = counts + 0.5 * np.isin(scores, (0, 1))
    total = counts.sum()
    mean = counts @ scores / total
    half = Z95 * math.sqrt(counts @ (scores - mean) ** 2) / total
    low, high = (difference(end) if 0 < end < 1 else None for end in (mean - half, mean + half))
    return difference(mean), low, high


def games_for(precision: float) -> int:
    """How many games between equals measure their difference to +/- `precision` Elo."""
    return math.ceil((2 * Z95 * ELO_PER_UNIT / precision) ** 2)


def online(rating: float, games: Iterable[tuple[float, float]], k: float) -> float:
    """`rating` after each of `games` in turn: an opponent's fixed rating, and the score."""
    for opponent, score in games:
        rating += k * (score - expected_score(rating - opponent))
    return rating
