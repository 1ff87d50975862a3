"""Ratings from all games at once, with a covariance that takes a pair of games as its unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics import bradley_terry
from scrimmage.services.grader.statistics.bradley_terry import Floats, Games, Indices, sigmoid
from scrimmage.services.grader.statistics.elo import ELO_PER_UNIT
from scrimmage.services.grader.statistics.links import Links
from scrimmage.services.grader.statistics.moments import Z95
from scrimmage.services.grader.statistics.tally import SCORES, Tally

_SIDE_PRIOR = (ELO_PER_UNIT / 400) ** 2
"""This weak prior keeps the side effect finite where the first side always wins."""
_MODEL_PAIRS = 4
"""The model's variance is mixed into a player's observed one with the weight of this many pairs."""


@dataclass(frozen=True)
class Ratings:
    """In log-odds. Each group's mean strength is zero."""

    tally: Tally
    """With each deterministic pairing counted once."""
    deterministic: NDArray[np.bool_]
    """`[pairings]`"""
    links: Links
    strength: Floats
    """`[players]`"""
    side_effect: float
    side_error: float
    information: Floats
    """`[players, players]`, as the model predicts it."""
    covariance: Floats
    """`[players, players]`, as observed. Only differences within a group have a meaning."""

    def __len__(self) -> int:
        return len(self.strength)

    @cached_property
    def half_width(self) -> Floats:
        """`[players]`: half the 95% interval of the distance from the pool's mean, in Elo."""
        variance = self._variance(self.links.group, self.links.pool)
        return Z95 * ELO_PER_UNIT * np.sqrt(variance)

    @cached_property
    def variance_in_tier(self) -> Floats:
        """`[players]`: the variance of each player's distance from the mean of its tier."""
        return self._variance(self.links.tier, np.ones(len(self), np.bool_))

    def _variance(self, labels: Indices, counted: NDArray[np.bool_]) -> Floats:
        rows = from_means(self.covariance, labels, counted)
        return np.maximum(np.diag(from_means(rows.T, labels, counted)), 0)

    def worth(self, gaps: Floats) -> Floats:
        """The information in one pair of games between players whose strengths are `gaps` apart."""
        first, second = sigmoid(gaps + self.side_effect), sigmoid(gaps - self.side_effect)
        return first * (1 - first) + second * (1 - second)


def rate(tally: Tally, deterministic: NDArray[np.bool_], players: int) -> Ratings:
    tally = tally.counted_once(deterministic)
    links = Links.of(tally, players)
    one, other = tally.players.T
    across = links.tier[one] != links.tier[other]
    draws = _virtual_draws(tally, links.tier, across)
    count = tally.pairs + draws
    as_first = tally.counts.sum(axis=2) @ SCORES + draws / 2
    as_second = tally.counts.sum(axis=1) @ SCORES + draws / 2
    games = Games(
        np.concatenate([one, other]),
        np.concatenate([other, one]),
        np.concatenate([count, count]),
        np.concatenate([as_first, count - as_second]),
    )
    parameters, information = bradley_terry.fit(games, links.group, _SIDE_PRIOR)
    inverse = np.linalg.inv(information)
    scatter = _scatter(tally, parameters, count, unobserved=across | deterministic)
    covariance = inverse @ scatter @ inverse
    return Ratings(
        tally,
        deterministic,
        links,
        strength=parameters[:-1],
        side_effect=float(parameters[-1]),
        side_error=float(np.sqrt(covariance[-1, -1])),
        information=information[:-1, :-1],
        covariance=covariance[:-1, :-1],
    )


def from_means(matrix: Floats, labels: Indices, counted: NDArray[np.bool_]) -> Floats:
    """Each row of `matrix`, less the mean of the `counted` rows that have its label."""
    sums = np.zeros((labels.max() + 1, matrix.shape[1]))
    for label in np.unique(labels):
        sums[label] = matrix[counted & (labels == label)].mean(axis=0)
    return matrix - sums[labels]


def _virtual_draws(tally: Tally, tier: Indices, across: NDArray[np.bool_]) -> Floats:
    """`[pairings]`: draws from each side that keep the gaps between tiers finite.

    Each tier's games against other tiers gain about one draw in all. Where nobody won or lost
    every game there are none, and the fit is the plain maximum of the likelihood.
    """
    pairs = tally.pairs * across
    outside = np.bincount(tier, tally.per_player(pairs, len(tier)))
    return pairs / np.maximum(2 * outside[tier[tally.players]].min(axis=1), 1)


def _scatter(
    tally: Tally, parameters: Floats, count: Floats, unobserved: NDArray[np.bool_]
) -> Floats:
    """The variance of the likelihood's gradient: the middle of the sandwich estimator.

    Draws, and the luck that two games on one seed share, make it differ from the model's. Where
    it is `unobserved` `[pairings]`, or seen in only a few pairs, the model's is used.
    """
    one, other = tally.players.T
    gaps = parameters[one] - parameters[other]
    first, second = sigmoid(gaps + parameters[-1]), sigmoid(gaps - parameters[-1])
    first_error = (SCORES - first[:, None])[:, :, None]
    second_error = (SCORES - second[:, None])[:, None, :]
    total, contrast = first_error + second_error, first_error - second_error
    observed = [total * total, total * contrast, contrast * contrast]
    first_variance, second_variance = first * (1 - first), second * (1 - second)
    both = first_variance + second_variance
    modelled = [both, first_variance - second_variance, both]

    fewest = tally.per_player(tally.pairs, len(parameters))[tally.players].min(axis=1)
    trust = np.where(unobserved, 0, fewest / (fewest + _MODEL_PAIRS))
    players, mixed, side = (
        trust * (tally.counts * seen).sum(axis=(1, 2)) + (1 - trust) * count * model
        for seen, model in zip(observed, modelled, strict=True)
    )
    scatter = bradley_terry.outer_sum(one, other, players, mixed, side, len(parameters))
    scatter[-1, -1] += _SIDE_PRIOR
    return scatter
