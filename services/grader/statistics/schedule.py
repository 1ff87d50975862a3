"""Which pairings to play next. A schedule is `[players, players]`: pairs of games, symmetric.

Every pairing counts towards the ratings, so each keeps a chance of being played. Games go where
they cut the variance most, judged by the ratings alone: a pairing's own luck would bias it.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics.bradley_terry import Floats, Indices, sigmoid
from scrimmage.services.grader.statistics.moments import difference_variances
from scrimmage.services.grader.statistics.ratings import Ratings, from_means
from scrimmage.services.grader.statistics.round_robin import opponents

Mask = NDArray[np.bool_]

SMALL_POOL = 12
"""Up to this many players, everyone meets everyone."""
FIRST_PAIRS = 16
LEAST_GROWTH = 0.03
"""Smaller rounds would cost more in waiting than they save in games."""
AIM = 0.95
"""A round aims at this share of the wanted variance, so that noise rarely costs another round."""
_UPSET_RATE = 0.01
"""However wide the gap, games are shared out as if the weaker player scored this often."""
_PLAYERS_PER_PAIR = 100
_NEW_PAIRS = (2, 8)
"""A new pairing gets a pair for each this many players, within bounds, to keep tallies small."""


def first_round(sides: Indices, most_pairs: int, generator: np.random.Generator) -> Floats:
    """A few games for everyone, which link all players. `most_pairs` is at least their number."""
    players = len(sides)
    if players <= SMALL_POOL and most_pairs >= players * FIRST_PAIRS * SMALL_POOL / 4:
        return opponents(sides) * FIRST_PAIRS / 2
    pairs = np.zeros((players, players))
    each = min(_new_pairs(players), most_pairs // players)
    rings = [_ring(sides, generator) for _ in range(FIRST_PAIRS // 2 // each)]
    for one, other in rings[: max(most_pairs // (each * len(rings[0][0])), 1)]:
        pairs[one, other] += each
    return pairs + pairs.T


def entry(
    strength: Floats, guess: float, most: int, pairs: int, generator: np.random.Generator
) -> NDArray[np.int64]:
    """`[members]`: a newcomer's `pairs` against `most` members, spread over their `strength`.

    The sample is denser near `guess`, where games tell more about the newcomer.
    """
    count = min(most, len(strength), pairs)
    order = np.lexsort((generator.random(len(strength)), strength))
    chances = _deviation(strength[order] - guess)
    chances *= _level(chances, count, lambda scaled: np.minimum(scaled, 1))
    chances = np.minimum(chances, 1)
    marks = (np.arange(count) + generator.uniform(0.001, 0.999)) * chances.sum() / count
    shares = np.diff(np.arange(count + 1) * pairs // count)
    return np.bincount(
        order[np.searchsorted(np.cumsum(chances), marks)], shares, len(order)
    ).astype(np.int64)


def sharpen(
    ratings: Ratings, precision: float, wanted: Mask, allowed: Mask, generator: np.random.Generator
) -> Floats:
    """The games that bring the `wanted` `[players]` nearer to +/- `precision` Elo in their tier.

    Only `allowed` `[players, players]` pairings are used. A round at most doubles the games.
    """
    excess = ratings.excess(precision) * (wanted & allowed.any(axis=1))
    if excess.max() <= 1:
        return np.zeros(allowed.shape)
    excess /= AIM
    played = ratings.tally.per_player(ratings.tally.pairs, len(ratings))
    growth = np.maximum(played, FIRST_PAIRS) * np.clip(excess - 1, 0, 1)
    total = max(growth.sum() / 2, LEAST_GROWTH * played[wanted].sum() / 2, FIRST_PAIRS)
    return _share(ratings, np.minimum(excess, 2) ** 4, total, allowed, generator)


def probe(ratings: Ratings, most_pairs: int, wanted: Mask, allowed: Mask) -> Floats:
    """Up to `most_pairs` between each tier and its nearest outsiders, to bound their gap."""
    players = len(ratings)
    tier = ratings.links.tier
    schedule = np.zeros((players, players))
    if not tier.any():
        return schedule
    played = ratings.tally.square(ratings.tally.pairs, players)
    for label in np.unique(tier[wanted]):
        inside = np.flatnonzero(tier == label)
        outside = np.flatnonzero(tier != label)
        gaps = ratings.strength[outside] - ratings.strength[inside, None]
        meets = allowed[np.ix_(inside, outside)] | (played[np.ix_(inside, outside)] > 0)
        for distance in (
            np.where(meets & (way * gaps >= 0), way * gaps, np.inf) for way in (1, -1)
        ):
            row, column = np.unravel_index(distance.argmin(), distance.shape)
            one = inside[row]
            other = outside[column]
            if np.isfinite(distance.min()) and allowed[one, other]:
                so_far = played[one, other]
                schedule[one, other] = np.clip(most_pairs - so_far, 0, max(3 * so_far, 8))
    return np.maximum(schedule, schedule.T)


def final(
    ratings: Ratings, leaders: Indices, pairs: int, allowed: Mask, generator: np.random.Generator
) -> Floats:
    """`pairs` for the leaders, against each other and the field, which their ratings rest on."""
    leading = np.isin(np.arange(len(ratings)), leaders)
    schedule = focus(ratings, leading, pairs, allowed, generator)
    return np.maximum(schedule, FIRST_PAIRS / 2 * (allowed & leading[:, None] & leading))


def focus(
    ratings: Ratings, chosen: Mask, pairs: int, allowed: Mask, generator: np.random.Generator
) -> Floats:
    """`pairs` that most narrow the intervals of the `chosen` `[players]`, who play all of them."""
    allowed = allowed & (chosen[:, None] | chosen)
    if not allowed.any():
        return np.zeros(allowed.shape)
    return _share(ratings, chosen.astype(np.float64) + 1e-9, pairs, allowed, generator)


def shortfall(shape: Floats, played: Floats, total: float) -> Floats:
    """`total` more, shared out to bring `played` nearest to the proportions of `shape`."""

    def lacking(target: Floats) -> Floats:
        return np.maximum(target - played, 0)

    return lacking(shape * _level(shape, total, lacking))


def _level(shape: Floats, total: float, counted: Callable[[Floats], Floats]) -> float:
    """The least factor of `shape` at which the increasing `counted` adds up to `total`."""
    low = high = total / shape.sum()
    while counted(high * shape).sum() < total * (1 - 1e-9):
        low = high
        high = 2 * high
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if counted(middle * shape).sum() < total else (low, middle)
    return high


def _ring(sides: Indices, generator: np.random.Generator) -> tuple[Indices, Indices]:
    """Pairings that link all players in a random chain, which alternates sides that differ."""
    order = generator.permutation(len(sides))
    if not sides.any():
        return order, np.roll(order, 1)
    few, many = sorted((order[sides[order] == side] for side in (1, 2)), key=len)
    one = np.concatenate([np.resize(few, len(many)), few[1:]])
    return one, np.concatenate([many, many[: len(few) - 1]])


def _new_pairs(players: int) -> int:
    return int(np.clip(players // _PLAYERS_PER_PAIR, *_NEW_PAIRS))


def _deviation(gaps: Floats) -> Floats:
    """The standard deviation of a game between players whose strengths are `gaps` apart."""
    expected = sigmoid(gaps)
    return np.sqrt(expected * (1 - expected) + _UPSET_RATE)


def _share(
    ratings: Ratings, urgency: Floats, total: float, allowed: Mask, generator: np.random.Generator
) -> Floats:
    """`total` pairs that most cut the sum of the variances, each times its `urgency` `[players]`.

    This is Neyman's allocation: a pairing's due is its deviation times its effect on the ratings.
    """
    players = len(ratings)
    everyone = np.ones(len(ratings), np.bool_)
    effects = from_means(ratings.influence, ratings.tier, everyone)
    effects *= np.sqrt(urgency)[:, None]
    one, other = np.nonzero(np.triu(allowed))
    shape = np.sqrt(difference_variances(effects.T @ effects)[one, other]) + 1e-30
    shape *= _deviation(ratings.strength[one] - ratings.strength[other])
    played = ratings.tally.square(ratings.tally.pairs, players)[one, other]
    pairs = shortfall(shape, played.astype(float), total)
    least = np.where(played > 0, 1, _new_pairs(players))
    # Rounding at random gives the pairings that are due less than the least their fair chance.
    rounded = least * np.floor(pairs / least + generator.random(len(pairs)))
    best = pairs.argmax()
    rounded[best] = max(rounded[best], least[best] * (not rounded.any()))
    schedule = np.zeros((players, players))
    schedule[one, other] = rounded
    return schedule + schedule.T
