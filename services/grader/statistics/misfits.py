"""Where the ratings fail to predict the games."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from scrimmage.services.grader.statistics.bradley_terry import Floats, sigmoid
from scrimmage.services.grader.statistics.ratings import Ratings
from scrimmage.services.grader.statistics.tally import PAIR_MARGINS

_SURE_ERRORS = 4


def scores(ratings: Ratings) -> tuple[Floats, Floats]:
    """Each `[pairings]`: the first player's share of the points, and the ratings' prediction."""
    tally = ratings.tally
    side = ratings.side_effect or 0.0
    gaps = ratings.strength[tally.players[:, 0]] - ratings.strength[tally.players[:, 1]]
    return (1 + tally.margin / tally.pairs) / 2, (sigmoid(gaps + side) + sigmoid(gaps - side)) / 2


def significant(ratings: Ratings) -> NDArray[np.bool_]:
    """`[pairings]`: where luck cannot explain the difference, with 5% for any false claim.

    Chernoff's bound holds however draws and shared seeds shape a pair's score.
    """
    tally = ratings.tally
    covariance = ratings.covariance
    observed, expected = scores(ratings)
    expected = expected.clip(1e-9, 1 - 1e-9)
    one, other = tally.players.T
    divergence = rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
    squared = (observed - expected) ** 2
    luck = squared / np.maximum(2 * tally.pairs * divergence, 1e-12)
    gap_variance = covariance[one, one] + covariance[other, other] - 2 * covariance[one, other]
    doubt = (expected * (1 - expected)) ** 2 * gap_variance
    return squared > 2 * np.log(40 * max(len(tally), 1)) * (luck + doubt)


def typical(ratings: Ratings) -> float:
    """The root mean square of the pairings' true misfits in score, or 0 if luck could explain it.

    It finds the misfit of a large pool, whose pairings have too few games to show it one by one.
    """
    tally = ratings.tally
    several = tally.pairs > 1
    if several.sum() < _SURE_ERRORS**2:
        return 0.0
    observed, expected = scores(ratings)
    squares = (tally.counts * PAIR_MARGINS**2).sum(axis=(1, 2)) - tally.margin**2 / tally.pairs
    luck = squares / 4 / np.maximum(tally.pairs * (tally.pairs - 1), 1)
    beyond = ((observed - expected) ** 2 - luck)[several]
    sure = beyond.mean() > _SURE_ERRORS * beyond.std() / np.sqrt(len(beyond))
    return float(np.sqrt(beyond.mean())) if sure else 0.0
