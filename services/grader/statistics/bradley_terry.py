"""The Bradley-Terry model with a first-side effect, in log-odds.

The first side's expected score is `sigmoid(its strength - the other's + side effect)`, and a draw
is half a win. Parameters are `[players + 1]`, with the side effect last.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Games:
    """Each field is `[rows]`: a number of games with the same players on the same sides."""

    first: Indices
    second: Indices
    count: Floats
    score: Floats
    """The first side's total."""

    def log_odds(self, parameters: Floats) -> Floats:
        return parameters[self.first] - parameters[self.second] + parameters[-1]

    def log_likelihood(self, parameters: Floats) -> float:
        odds = self.log_odds(parameters)
        return float((self.score * odds - self.count * np.logaddexp(0, odds)).sum())


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def fit(
    games: Games, groups: Indices, side_prior: float = 0.0, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """The likeliest parameters and their information matrix.

    `groups` `[players]` labels those who are linked by games; the mean of each is held at zero.
    `side_prior` is the precision of a normal prior on the side effect.
    """
    size = len(groups) + 1
    held = np.zeros((size, size))
    held[:-1, :-1] = groups[:, None] == groups
    held[-1, -1] = side_prior

    def objective(parameters: Floats) -> float:
        return games.log_likelihood(parameters) - side_prior * parameters[-1] ** 2 / 2

    def derivatives(parameters: Floats) -> tuple[Floats, Floats]:
        expected = sigmoid(games.log_odds(parameters))
        weights = games.count * np.maximum(expected * (1 - expected), 1e-9)
        information = held + outer_sum(games.first, games.second, weights, weights, weights, size)
        surprise = games.score - games.count * expected
        gained, lost = (np.bincount(side, surprise, size) for side in (games.first, games.second))
        gradient = (gained - lost).astype(float)
        gradient[-1] = surprise.sum() - side_prior * parameters[-1]
        return gradient, information

    return maximize(objective, derivatives, np.zeros(size) if start is None else start)


def maximize(
    objective: Callable[[Floats], float],
    derivatives: Callable[[Floats], tuple[Floats, Floats]],
    parameters: Floats,
) -> tuple[Floats, Floats]:
    """Newton's method from `parameters`. `derivatives` gives the gradient and the information."""
    for _ in range(100):
        gradient, information = derivatives(parameters)
        step = np.linalg.solve(information, gradient)
        if np.abs(step).max() < 1e-6:
            return parameters + step, information
        floor = objective(parameters)
        while objective(parameters + step) < floor - 1e-9 * abs(floor):
            step /= 2
        parameters = parameters + step
    return parameters, information


def outer_sum(
    one: Indices, other: Indices, players: Floats, both: Floats, side: Floats, size: int
) -> Floats:
    """`[size, size]`: the sum over rows of `u u'`, for `u = a (one - other) + b side effect`.

    Each row gives its `a a` in `players`, its `a b` in `both` and its `b b` in `side`.
    """
    matrix = laplacian(one, other, players, size)
    matrix[-1] = matrix[:, -1] = np.bincount(one, both, size) - np.bincount(other, both, size)
    matrix[-1, -1] = side.sum()
    return matrix


def laplacian(one: Indices, other: Indices, weights: Floats, size: int) -> Floats:
    """`[size, size]`: the information that games of these `weights` `[rows]` hold on strengths."""
    matrix = np.zeros((size, size))
    np.subtract.at(matrix, (one, other), weights)
    np.subtract.at(matrix, (other, one), weights)
    np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix
