"""Draws each episode's seeds, sides and opponents."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.sessions.opponent_weights import Draw, draw_weights, win_chances
from scrimmage.shared.contracts.messages.live_steps import FinishedEpisodes
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.rng import ACTION_NOISE, ENV_SEEDS, POOL_DRAWS, fold, uniform
from scrimmage.shared.runtime.jit import kernel

DECAY = 0.99
"""What is left of the results against an opponent after one more game against it."""
UNIFORM_SHARE = 0.05
"""This much is drawn uniformly, so that an opponent that was always beaten is still met."""


class OpponentSampler:
    """`recent_scores` is `[2, policies]`: the client's score against each, and their games."""

    def __init__(
        self,
        plan: SessionPlan,
        how: Draw | Literal["prioritised"],
        recent_scores: NDArray[np.float64] | None,
    ) -> None:
        self._how: Draw = "hard" if how == "prioritised" else how
        self.adapts = self._how in ("hard", "even")
        self.recent_scores = np.zeros((2, 0)) if recent_scores is None else recent_scores
        self.set_plan(plan)

    def set_plan(self, plan: SessionPlan) -> None:
        """Draw from this plan's pools."""
        self._side = -1 if plan.side is None else plan.side
        self._player_sides = np.array(plan.player_sides, np.int64)
        self._pools = [np.array(player.policies) for player in plan.players]
        self.recent_scores = np.pad(
            self.recent_scores, [(0, 0), (0, len(plan.policies) - self.recent_scores.shape[1])]
        )
        self._update_weights()

    def starts(self, origins: Indices, episodes: Indices) -> NDArray[np.int64]:
        """The rows of a `BatchCall` that starts these episodes."""
        return _starts(origins, episodes, self._side, self._player_sides, self._cumulative)

    def learn(self, finished: FinishedEpisodes) -> None:
        own = finished.lineup.argmin(axis=1)
        scores = np.where(finished.winner < 0, 0.5, finished.winner == own)
        met = finished.lineup.ravel()
        count = self.recent_scores.shape[1]
        games = np.bincount(met, minlength=count)
        score = np.bincount(met, scores.repeat(finished.lineup.shape[1]), count)
        self.recent_scores = self.recent_scores * DECAY**games + (score, games)
        self._update_weights()

    def _update_weights(self) -> None:
        chances = win_chances(*self.recent_scores)
        weights = np.zeros((len(self._pools), len(self.recent_scores[0])))
        evenly = UNIFORM_SHARE * self.adapts
        for row, pool in zip(weights, self._pools, strict=True):
            np.add.at(row, pool, draw_weights(self._how, chances[pool]) + evenly / len(pool))
        self._cumulative = weights.cumsum(axis=1)


@kernel
def seeds_and_keys(starts: NDArray[np.int64]) -> tuple[NDArray[np.uint32], NDArray[np.uint64]]:
    """The environment's seed and the policies' key, for each row of `starts`."""
    seeds = np.empty(len(starts), np.uint32)
    keys = np.empty(len(starts), np.uint64)
    for row in range(len(starts)):
        origin = starts[row, 0]
        episode = starts[row, 1]
        source = fold(fold(0, origin), episode)
        seeds[row] = fold(source, ENV_SEEDS) >> np.uint64(32) if episode else np.uint64(origin)
        keys[row] = fold(source, ACTION_NOISE)
    return seeds, keys


@kernel
def _starts(
    origins: Indices,
    episodes: Indices,
    side: int,
    player_sides: NDArray[np.int64],
    cumulative: NDArray[np.float64],
) -> NDArray[np.int64]:
    starts = np.zeros((len(origins), 2 + len(player_sides)), np.int64)
    for row in range(len(origins)):
        origin = origins[row]
        episode = episodes[row]
        starts[row, 0] = origin
        starts[row, 1] = episode
        own = side if side >= 0 else (origin + episode) % len(player_sides)
        key = fold(fold(fold(0, origin), episode), POOL_DRAWS)
        for player in range(1, len(player_sides)):
            point = uniform(key, player) * cumulative[player, -1]
            policy = 0
            while cumulative[player, policy] < point:
                policy += 1
            starts[row, 2 + player_sides[own, player]] = policy
    return starts
