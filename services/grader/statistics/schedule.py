"""Which pairings to play next. A schedule is `[players, players]`: pairs of games, symmetric."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics.bradley_terry import Floats, Indices, laplacian
from scrimmage.services.grader.statistics.elo import ELO_PER_UNIT
from scrimmage.services.grader.statistics.moments import Z95, difference_variances
from scrimmage.services.grader.statistics.ratings import Ratings, from_means

Mask = NDArray[np.bool_]

SMALL_POOL = 12
"""Up to this many players, everyone meets everyone."""
_FIRST_PAIRS = 16
_NEW_OPPONENTS = 3
"""How many opponents are shortlisted for each player in each round."""
_PROBE_PAIRS = 32
_FIELD_SAMPLE = 12
_DOUBT = 3
"""The part of a gap within this many standard errors is treated as noise."""
_LEAST_GROWTH = 0.02
"""Smaller rounds would cost more in waiting than they save in games."""
_AIM = 0.95
"""A round aims at this share of the wanted variance, so that noise rarely costs another round."""


def first_round(players: int, most_pairs: int, generator: np.random.Generator) -> Floats:
    """A few games for everyone, which link all players. `most_pairs` is at least `players`."""
    ample = most_pairs >= players * _FIRST_PAIRS * SMALL_POOL / 4
    if ample and players <= SMALL_POOL:
        return (1 - np.eye(players)) * _FIRST_PAIRS / 2
    pairs = np.zeros((players, players))
    each = min(_FIRST_PAIRS // 4, most_pairs // players)
    for _ in range(2 if most_pairs >= 2 * each * players else 1):
        ring = generator.permutation(players)
        pairs[ring, np.roll(ring, 1)] += each
    return pairs + pairs.T


def entry(
    strength: Floats, opponents: int, pairs: int, generator: np.random.Generator
) -> NDArray[np.int64]:
    """`[members]`: a newcomer's `pairs` against a sample of the members before it.

    Half are the latest, who are likely near its level. The others are the strongest of the rest,
    and one from each equal slice of those below.
    """
    members = len(strength)
    opponents = min(opponents, members, pairs)
    older = members - (opponents + 1) // 2
    chosen = list(range(older, members))
    if opponents > 1:
        strongest, *others = np.argsort(-strength[:older], kind="stable")
        slices = np.array_split(others, opponents // 2 - 1) if opponents > 3 else []
        chosen += [strongest, *(generator.choice(part) for part in slices)]
    counts = np.zeros(members, np.int64)
    counts[chosen] = np.diff(np.arange(opponents + 1) * pairs // opponents)
    return counts


def sharpen(
    ratings: Ratings, precision: float, wanted: Mask, allowed: Mask, generator: np.random.Generator
) -> Floats:
    """The games that bring the `wanted` `[players]` nearer to +/- `precision` Elo in their tier.

    Only `allowed` `[players, players]` pairings are used. A round at most doubles the games.
    """
    players, tier = len(ratings), ratings.links.tier
    schedule = np.zeros((players, players))
    allowed = allowed & (tier[:, None] == tier)
    excess = imprecision(ratings, precision) * (wanted & allowed.any(axis=1))
    if excess.max() <= 1:
        return schedule
    excess /= _AIM
    played = ratings.tally.per_player(ratings.tally.pairs, players)
    total = (np.maximum(played, _FIRST_PAIRS) * np.clip(excess - 1, 0, 1)).sum() / 2
    total = max(total, _LEAST_GROWTH * ratings.tally.pairs.sum())
    one, other, pairs = _share(ratings, excess, total, allowed, generator)
    schedule[one, other] = np.rint(pairs / min(pairs.max(), 1))
    return schedule + schedule.T


def imprecision(ratings: Ratings, precision: float) -> Floats:
    """`[players]`: each one's variance within its tier, over that of +/- `precision` Elo."""
    return ratings.variance_in_tier / (precision / ELO_PER_UNIT / Z95) ** 2


def probe(ratings: Ratings, wanted: Mask, allowed: Mask) -> Floats:
    """Games between each tier and its nearest outsiders, until their gap is significant."""
    players, tier = len(ratings), ratings.links.tier
    schedule = np.zeros((players, players))
    if not tier.any():
        return schedule
    played = ratings.tally.square(ratings.tally.pairs, players)
    for label in np.unique(tier[wanted]):
        inside, outside = np.flatnonzero(tier == label), np.flatnonzero(tier != label)
        gaps = ratings.strength[outside] - ratings.strength[inside, None]
        for distance in (np.where(gaps >= 0, gaps, np.inf), np.where(gaps < 0, -gaps, np.inf)):
            row, column = np.unravel_index(distance.argmin(), distance.shape)
            one, other = inside[row], outside[column]
            if np.isfinite(distance.min()) and allowed[one, other]:
                so_far = played[one, other]
                schedule[one, other] = np.clip(_PROBE_PAIRS - so_far, 0, max(3 * so_far, 8))
    return np.maximum(schedule, schedule.T)


def final(
    ratings: Ratings, leaders: Indices, games_each: int, generator: np.random.Generator
) -> Floats:
    """The leaders against each other, and against a sample of the field.

    Leaders were selected partly by luck, and only games against the field correct that bias.
    """
    schedule = np.zeros((len(ratings), len(ratings)))
    field = np.setdiff1d(np.arange(len(ratings)), leaders)
    appeal = _appeal(ratings)
    for leader in leaders:
        chances = appeal[leader, field] ** 4 + 1e-300
        sample = min(len(field), _FIELD_SAMPLE)
        drawn = generator.choice(field, sample, False, chances / chances.sum()) if sample else field
        rivals = np.concatenate([leaders[leaders != leader], drawn])
        shares = appeal[leader, rivals] + 1e-9
        schedule[leader, rivals] = np.rint(games_each / 2 * shares / shares.sum())
    among = np.ix_(leaders, leaders)
    schedule[among] = np.maximum(schedule[among] // 2, _FIRST_PAIRS / 2) * (
        1 - np.eye(len(leaders))
    )
    return np.maximum(schedule, schedule.T)


def _sensitivity(ratings: Ratings, information: Floats) -> tuple[Floats, Floats]:
    """The derivative by each score of each distance from a tier's mean, and their variances."""
    tier, everyone = ratings.links.tier, np.ones(len(ratings), np.bool_)
    answers = from_means(np.asarray(np.linalg.inv(information), np.float64), tier, everyone)
    return answers, np.maximum(np.diag(from_means(answers.T, tier, everyone)), 1e-12)


def _appeal(ratings: Ratings) -> Floats:
    """`[players, players]`: a pairing's information, at half of the significant part of its gap.

    Matching by the estimates would pair overrated players with each other. Their even results would
    confirm the error, which stretches the scale and makes intervals miss. Games across wider gaps
    prevent that.
    """
    errors = np.sqrt(difference_variances(ratings.covariance))
    gaps = np.abs(ratings.strength[:, None] - ratings.strength)
    return ratings.worth(np.maximum(gaps - _DOUBT * errors, 0) / 2)


def _gains(answers: Floats, urgency: Floats) -> Floats:
    """`[players, players]`: how fast information on a gap cuts the variances, each weighted."""
    weighted = answers * np.sqrt(urgency)[:, None]
    return difference_variances(weighted.T @ weighted)


def _candidates(
    ratings: Ratings, gain: Floats, needy: Mask, generator: np.random.Generator
) -> Mask:
    """A few promising opponents for each `needy` player, by `gain` `[players, players]`."""
    players = len(ratings)
    # Once a player has met enough opponents, a new one must be much better than a known one.
    met = ratings.tally.square(ratings.tally.pairs, players) > 0
    sated = met.sum(axis=1) >= min(players / 3, 32)
    gain[(sated[:, None] | sated) & ~met] /= 2
    chosen = np.zeros_like(met)
    demand = np.zeros(players)
    for player in np.flatnonzero(needy):
        # Noise and a penalty on popular opponents keep everyone from choosing the same few.
        merit = gain[player] * generator.uniform(0.6, 1, players) / (1 + demand / 8)
        best = np.argpartition(-merit, _NEW_OPPONENTS)[:_NEW_OPPONENTS]
        chosen[player, best] = True
        demand[best] += 1
    return chosen | chosen.T


def _share(
    ratings: Ratings, excess: Floats, total: float, allowed: Mask, generator: np.random.Generator
) -> tuple[Indices, Indices, Floats]:
    """Pairings, and their shares of `total` pairs, such that the widest intervals shrink most.

    This is the multiplicative algorithm of optimal design: each share grows with its marginal gain.
    """
    players, appeal = len(ratings), _appeal(ratings)
    answers, before = _sensitivity(ratings, ratings.information)
    if players > SMALL_POOL:
        gain = _gains(answers, np.minimum(excess, np.median(excess) + 1) / before) * appeal
        allowed = allowed & _candidates(ratings, gain * allowed, excess > 1, generator)
    one, other = np.nonzero(np.triu(allowed))
    worth = ratings.worth(ratings.strength[one] - ratings.strength[other])
    pairs = np.full(len(one), total / len(one))
    # Each step inverts a matrix, which for thousands of players costs more than it saves.
    for _ in range(6 if players <= 500 else 2):
        planned = ratings.information + laplacian(one, other, pairs * worth, players)
        answers, after = _sensitivity(ratings, planned)
        left = excess * after / before
        # Players near the precision get little weight, and all who are far from it get the same.
        urgency = np.minimum(left, 1.1) ** 6 * np.sqrt(left) / after
        gain = _gains(answers, urgency)[one, other] * appeal[one, other]
        pairs *= np.maximum(gain, 1e-300) ** 0.75
        pairs *= total / pairs.sum()
    return one, other, pairs
