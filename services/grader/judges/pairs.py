"""Episodes of two sides, read as pairs of games."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts import rng
from scrimmage.shared.contracts.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.plans import Plan

_REPEATS_AS_PROOF = 24


def outcomes(episodes: Episodes) -> NDArray[np.int64]:
    """`[episodes]`: 0, 1 or 2 for a loss, a draw or a win of the first position."""
    return np.where(episodes.winner == NO_WINNER, 1, 2 * (episodes.winner == 0))


def tally_of(episodes: Episodes, count: int | None = None) -> Tally:
    """Of the first `count` episodes, or all. The first position holds the lower player index."""
    first, second = episodes.digest[:count].reshape(-1, 2).T
    results = outcomes(episodes)[:count].reshape(-1, 2)
    return Tally.of(episodes.players[:count:2], results, rng.fold(rng.fold(first, 0), second))


def chance_free(plan: Plan) -> NDArray[np.bool_]:
    """`[players]`: true where the same observations always give the same actions."""
    fixed = [not policy.uses_chance for policy in plan.policies]
    return np.array([len(p.policies) == 1 and fixed[p.policies[0]] for p in plan.players])


def unvarying(plan: Plan, tally: Tally) -> NDArray[np.bool_]:
    """`[players]`: true for players whose games against each other never vary.

    A library's environment does not declare whether it uses its seed. It is assumed not to once
    many seeds have given the same games between deterministic players.
    """
    free = chance_free(plan)
    tests = tally.select(tally.between(free))
    known = not plan.spec.uses_seed and plan.spec.deterministic
    shown = (tests.pairs - 1).sum() >= _REPEATS_AS_PROOF
    return free & (not plan.openings and tests.repeated.all() and (known or shown))
