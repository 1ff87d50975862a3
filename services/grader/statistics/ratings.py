"""Ratings with their covariance, and the intervals that follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics.bradley_terry import Floats, Indices
from scrimmage.services.grader.statistics.elo import ELO_PER_UNIT
from scrimmage.services.grader.statistics.links import Links
from scrimmage.services.grader.statistics.moments import Z95
from scrimmage.services.grader.statistics.tally import Tally

MODEL_SAMPLES = 4
"""The model's variance is mixed into a player's observed one with the weight of this many seeds."""


@dataclass(frozen=True)
class Ratings:
    """The fit to an endless, even round robin, in log-odds. Each group's mean strength is zero."""

    tally: Tally
    """Who met whom, with each deterministic pairing counted once."""
    deterministic: NDArray[np.bool_]
    """`[pairings]`"""
    links: Links
    sides: Indices
    """`[players]`: the side that each keeps, counted from 1, or all 0 where sides rotate."""
    games: int
    records: NDArray[np.int64]
    """`[players, 3]`: games lost, drawn and won."""
    strength: Floats
    """`[players]`"""
    influence: Floats
    """`[players, players]`: the derivative of each strength by each player's weighted score."""
    covariance: Floats
    """`[players, players]`. Only differences within a division have a meaning."""
    reducible: Floats
    """The part of `covariance` that more games would shrink."""
    side_effect: float | None = None
    side_error: float = 0.0

    def __len__(self) -> int:
        return len(self.strength)

    @cached_property
    def division(self) -> Indices:
        """`[players]`: equal for players whose ratings compare, by side and then by group."""
        return self.sides * len(self) + self.links.group

    @cached_property
    def tier(self) -> Indices:
        """`[players]`: equal for the players of one side whose gaps the games have bounded."""
        return self.sides * len(self) + self.links.tier

    @cached_property
    def half_width(self) -> Floats:
        """`[players]`: half the 95% interval of the distance from the division's mean, in Elo."""
        pool = self.links.pool | ~np.isin(self.division, self.division[self.links.pool])
        return Z95 * ELO_PER_UNIT * np.sqrt(_variance(self.covariance, self.division, pool))

    def excess(self, precision: float) -> Floats:
        """`[players]`: each one's reducible variance in its tier, over what `precision` allows."""
        everyone = np.ones(len(self), np.bool_)
        wanted = (precision / ELO_PER_UNIT / Z95) ** 2
        return _variance(self.reducible, self.tier, everyone) / wanted


def from_means(matrix: Floats, labels: Indices, counted: NDArray[np.bool_]) -> Floats:
    """Each row of `matrix`, less the mean of the `counted` rows that have its label."""
    names, labels = np.unique(labels, return_inverse=True)
    means = [matrix[counted & (labels == label)].mean(axis=0) for label in range(len(names))]
    return matrix - np.array(means)[labels]


def _variance(covariance: Floats, labels: Indices, counted: NDArray[np.bool_]) -> Floats:
    rows = from_means(covariance, labels, counted)
    return np.maximum(np.diag(from_means(rows.T, labels, counted)), 0)
