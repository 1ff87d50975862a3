"""Which players are tied for best (Gupta's subset selection, with Bonferroni's bound)."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from scrimmage.services.grader.statistics.moments import difference_variances

FINALISTS = 8
FINALS_SHARE = 0.1
"""The share of a budget that is reserved for the finals."""
FINALS = 2
"""How often the leaders may be played again. Each time is one more look at the data."""


def outclassed(
    scores: NDArray[np.float64],
    covariance: NDArray[np.float64],
    rivals: int,
    freedom: float = np.inf,
) -> NDArray[np.bool_]:
    """`[players, players]`: where the row's score is significantly below the column's.

    The truly best of `rivals + 1` players is outclassed by any other at most 2.5% of the time,
    over all looks. So of two equals, one is called better at most 5% of the time.
    """
    errors = np.sqrt(difference_variances(covariance))
    critical = -stdtrit(freedom, 0.025 / (FINALS + 1) / max(rivals, 1))
    rounding = 1e-9 * np.abs(scores).max()
    return scores - scores[:, None] > critical * errors + rounding
