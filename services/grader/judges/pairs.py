"""Episodes of several sides, read as outcomes, places and pairs of games."""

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


def places(episodes: Episodes) -> NDArray[np.int8]:
    """`[episodes, positions]`: how many finished ahead of each, by return after the winner."""
    positions = np.arange(episodes.returns.shape[1])
    merit = np.where(episodes.winner[:, None] == positions, np.inf, episodes.returns)
    ahead = (merit[:, None, :] > merit[:, :, None]).sum(axis=2)
    declared_draw = (episodes.winner == NO_WINNER) & ((ahead == 0).sum(axis=1) == 1)
    return np.where(declared_draw[:, None], 0, ahead).astype(np.int8)


def tally_of(episodes: Episodes, count: int | None = None, rotation: int = 2) -> Tally:
    """Of the first `count` episodes of two sides, or all."""
    digests = episodes.digest[:count].reshape(-1, rotation)
    players, results = episodes.players[:count:rotation], outcomes(episodes)[:count]
    results = results.reshape(-1, rotation)
    results = np.where(players[:, :1] < players[:, 1:], results, 2 - results)
    return Tally.of(np.sort(players), results, rng.fold(rng.fold(digests[:, 0], 0), digests[:, -1]))


def checkpoints(plan: Plan) -> NDArray[np.bool_]:
    """`[players]`: true for networks, and false for bots."""
    return np.array([plan.policies[player.policies[0]].network for player in plan.players])


def has_no_chance(plan: Plan) -> bool:
    """Whether it is known that the players' actions alone decide an episode."""
    return not plan.openings and not plan.spec.uses_seed and plan.spec.deterministic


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
    shown = (tests.pairs - 1).sum() >= _REPEATS_AS_PROOF
    return free & (not plan.openings and tests.repeated.all() and (has_no_chance(plan) or shown))
