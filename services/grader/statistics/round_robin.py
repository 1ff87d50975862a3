"""Estimates the Bradley-Terry fit to an endless round robin, from whichever games were played.

A pairing weighs as much as the pairings that it stands for, however often it was played. So the
estimate does not depend on the schedule, and its variance does not assume that the model holds.
"""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics import bradley_terry
from scrimmage.services.grader.statistics.bradley_terry import Floats, Games, Indices, sigmoid
from scrimmage.services.grader.statistics.elo import ELO_PER_UNIT
from scrimmage.services.grader.statistics.links import Links
from scrimmage.services.grader.statistics.ratings import MODEL_SAMPLES, Ratings
from scrimmage.services.grader.statistics.tally import SCORES, Tally
from scrimmage.services.grader.statistics.weights import pairing_weights

_SIDE_PRIOR = (ELO_PER_UNIT / 400) ** 2
"""This weak prior keeps the side effect finite where the first side always wins."""
_UNSEEN_UPSETS = 0.5
"""Each player's variance allows for this many upsets that have not happened yet."""
_MOST_LEVERAGE = 0.75
_TOTAL = SCORES[:, None] + SCORES
_CONTRAST = SCORES[:, None] - SCORES


def opponents(sides: Indices) -> NDArray[np.bool_]:
    """`[players, players]`: who meets in the round robin. `sides` is as in `Ratings`."""
    return sides[:, None] != sides if sides.any() else ~np.eye(len(sides), dtype=np.bool_)


def rate(tally: Tally, deterministic: NDArray[np.bool_], sides: Indices) -> Ratings:
    tally = tally.counted_once(deterministic)
    players = len(sides)
    links = Links.of(tally, players)
    one, other = tally.players.T
    across = links.tier[one] != links.tier[other]
    draws = virtual_draws(tally, links.tier)
    size = tally.pairs + draws
    as_first = (tally.counts.sum(axis=2) @ SCORES + draws / 2) / size
    as_second = (tally.counts.sum(axis=1) @ SCORES + draws / 2) / size

    def fit(weights: Floats, start: Floats | None) -> tuple[Floats, Floats, Floats]:
        count = weights * size.sum() / max(weights.sum(), 1)
        games = Games(
            np.concatenate([one, other]),
            np.concatenate([other, one]),
            np.concatenate([count, count]),
            np.concatenate([count * as_first, count * (1 - as_second)]),
        )
        return count, *bradley_terry.fit(games, links.group, _SIDE_PRIOR, start)

    count, parameters, information = fit(np.ones(len(tally)), None)
    possible = opponents(sides) & (links.group[:, None] == links.group)
    weights = pairing_weights(tally.players, possible, parameters[:-1])
    if (weights > 1).any():
        count, parameters, information = fit(weights, parameters)
    inverse = np.linalg.inv(information).astype(np.float64, copy=False)

    gaps = parameters[one] - parameters[other]
    first = sigmoid(gaps + parameters[-1])
    second = sigmoid(gaps - parameters[-1])
    modelled = _modelled(first, second)
    gap_variance = inverse[one, one] + inverse[other, other] - 2 * inverse[one, other]
    leverage = np.minimum(count * modelled[0] * gap_variance, _MOST_LEVERAGE)
    errors = as_first - first, as_second - second
    misfit = _products(errors[0] + errors[1], errors[0] - errors[1]) / (1 - leverage) ** 2
    noise = _noise(tally, modelled * 2 / tally.games_each, across | deterministic, players) / size
    # Sampling has two stages: which pairings meet, and how their games go.
    choice = count**2 * (1 - 1 / weights) * (misfit + across * noise)
    chance = count**2 / weights * noise

    def sandwich(variances: Floats) -> Floats:
        own, both, side = variances
        scatter = bradley_terry.outer_sum(one, other, own, both, side, players + 1)
        scatter[-1, -1] += _SIDE_PRIOR
        return inverse @ scatter @ inverse

    covariance = sandwich(choice + chance)
    reducible = sandwich((choice + chance) * ~deterministic) if deterministic.any() else covariance
    return Ratings(
        tally,
        deterministic,
        links,
        sides,
        games=tally.games,
        records=tally.records(players),
        strength=parameters[:-1],
        influence=inverse[:-1, :-1],
        covariance=covariance[:-1, :-1],
        reducible=reducible[:-1, :-1],
        side_effect=float(parameters[-1]) if tally.games_each == 2 else None,
        side_error=float(np.sqrt(max(covariance[-1, -1], 0))),
    )


def virtual_draws(tally: Tally, tier: Indices) -> Floats:
    """`[pairings]`: draws from each side that keep the gaps between tiers finite.

    Each tier's games against other tiers gain about one draw in all. Where nobody won or lost
    every game there are none.
    """
    pairs = tally.pairs * (tier[tally.players[:, 0]] != tier[tally.players[:, 1]])
    outside = np.bincount(tier, tally.per_player(pairs, len(tier)))
    return pairs / np.maximum(tally.games_each * outside[tier[tally.players]].min(axis=1), 1)


def _products(total: Floats, contrast: Floats) -> Floats:
    """`[3, ...]`: a covariance's entries, for the sum and the difference of a pair's two scores."""
    return np.stack([total * total, total * contrast, contrast * contrast])


def _modelled(first: Floats, second: Floats) -> Floats:
    """`[3, pairings]`: a pair's covariance if its games were independent and never drawn."""
    first = first * (1 - first)
    second = second * (1 - second)
    return np.stack([first + second, first - second, first + second])


def _noise(tally: Tally, modelled: Floats, unobserved: NDArray[np.bool_], players: int) -> Floats:
    """`[3, pairings]`: the covariance of one pair of games.

    Draws, and the luck that two games on one seed share, make it differ from the model's. Where
    it is `unobserved` `[pairings]`, or seen in only a few pairs, the model's is used.
    """
    pairs = tally.pairs
    counts = tally.counts.reshape(-1, 9)
    means = (counts @ values.ravel() / pairs for values in (_TOTAL, _CONTRAST))
    squares = _products(_TOTAL, _CONTRAST).reshape(3, 9) @ counts.T - pairs * _products(*means)
    met = tally.per_player(np.ones(len(tally)), players)[tally.players].min(axis=1)
    squares[::2] += _UNSEEN_UPSETS / met
    fewest = tally.per_player(pairs, players)[tally.players].min(axis=1)
    trust = np.where(unobserved | (pairs < 2), 0, fewest / (fewest + MODEL_SAMPLES))
    return trust * squares / np.maximum(pairs - 1, 1) + (1 - trust) * modelled
