"""Episodes of several sides, read as outcomes, places and pairs of games."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared import rng
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.plans import Plan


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
    players = episodes.players[:count:rotation]
    results = outcomes(episodes)[:count]
    results = results.reshape(-1, rotation)
    results = np.where(players[:, :1] < players[:, 1:], results, 2 - results)
    return Tally.of(np.sort(players), results, rng.fold(rng.fold(digests[:, 0], 0), digests[:, -1]))


def checkpoints(plan: Plan) -> NDArray[np.bool_]:
    """`[players]`: true for networks, and false for bots."""
    return np.array([plan.policies[player.policies[0]].network for player in plan.players])
