"""Which players are tied for best (Gupta's subset selection, with Bonferroni's bound)."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from scrimmage.services.grader.statistics.moments import difference_variances

FINALISTS = 8
FINALS_SHARE = 0.1
"""The share of a budget that is reserved for the finals."""
FINALS = 2
"""How often the leaders may be played again. Each time is one more look at the data."""
LOOKS = FINALS + 1
RACE_LOOKS = 10
"""About how often a race compares two close players, since each round adds half as many games."""


def error_each(rivals: int, looks: int) -> float:
    """The error that one comparison may have, for 2.5% over all rivals and looks."""
    return 0.025 / looks / max(rivals, 1)


def margin_error(tied_rivals: int) -> float:
    """The error allowed in showing that a rival is not ahead of a race's leader by the margin.

    A wrong winner needs luck, and each player who is still tied for best has that chance. Sharing
    the error among many leaves enough room for repeated looks. Among few it does not, so two more
    are counted. `benchmarks/racing.py` measures the worst case, where all are just off the margin.
    """
    return error_each(tied_rivals + 2, 1)


def outclassed(
    scores: NDArray[np.float64],
    covariance: NDArray[np.float64],
    rivals: int,
    looks: int = LOOKS,
) -> NDArray[np.bool_]:
    """`[players, players]`: where the row's score is significantly below the column's.

    The truly best of `rivals + 1` players is outclassed by any other at most 2.5% of the time,
    over all `looks`. So of two equals, one is called better at most 5% of the time.
    """
    errors = np.sqrt(difference_variances(covariance))
    critical = -ndtri(error_each(rivals, looks))
    rounding = 1e-9 * np.abs(scores).max()
    return scores - scores[:, None] > critical * errors + rounding
