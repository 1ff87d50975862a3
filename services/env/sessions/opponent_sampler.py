"""Each episode's seeds, sides and opponents."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.admission.sessions import SessionPlan
from scrimmage.shared.contracts.opponents import Draw, draw_weights, win_chances
from scrimmage.shared.contracts.rng import ACTION_NOISE, ENV_SEEDS, POOL_DRAWS, fold, uniform
from scrimmage.shared.runtime.jit import kernel
from scrimmage.shared.store.sessions.records import Finished

MEMORY = 0.99
"""What is left of the results against an opponent after one more game against it."""
EVEN_SHARE = 0.05
"""So that an opponent that was always beaten is still met now and then."""


class OpponentSampler:
    """`form` is `[2, policies]`: the client's recent score against each, and their recent games."""

    def __init__(
        self,
        plan: SessionPlan,
        how: Draw | Literal["prioritised"],
        form: NDArray[np.float64] | None,
    ) -> None:
        self._how: Draw = "hard" if how == "prioritised" else how
        self.learns = self._how in ("hard", "even")
        self.form = np.zeros((2, 0)) if form is None else form
        self.follow(plan)

    def follow(self, plan: SessionPlan) -> None:
        """Draw from this plan's pools."""
        self._side = -1 if plan.side is None else plan.side
        self._seatings = np.array(plan.seatings, np.int64)
        self._pools = [np.array(player.policies) for player in plan.players]
        self.form = np.pad(self.form, [(0, 0), (0, len(plan.policies) - self.form.shape[1])])
        self._weigh()

    def starts(self, origins: Indices, episodes: Indices) -> NDArray[np.int64]:
        """The rows of a START."""
        return _starts(origins, episodes, self._side, self._seatings, self._cumulative)

    def learn(self, finished: Finished) -> None:
        own = finished.lineup.argmin(axis=1)
        scores = np.where(finished.winner < 0, 0.5, finished.winner == own)
        met, count = finished.lineup.ravel(), self.form.shape[1]
        games = np.bincount(met, minlength=count)
        score = np.bincount(met, scores.repeat(finished.lineup.shape[1]), count)
        self.form = self.form * MEMORY**games + (score, games)
        self._weigh()

    def _weigh(self) -> None:
        chances, weights = win_chances(*self.form), np.zeros((len(self._pools), len(self.form[0])))
        evenly = EVEN_SHARE * self.learns
        for row, pool in zip(weights, self._pools, strict=True):
            np.add.at(row, pool, draw_weights(self._how, chances[pool]) + evenly / len(pool))
        self._cumulative = weights.cumsum(axis=1)


@kernel
def chance(starts: NDArray[np.int64]) -> tuple[NDArray[np.uint32], NDArray[np.uint64]]:
    """The environment's seed and the policies' key, for each row of a START."""
    seeds, keys = np.empty(len(starts), np.uint32), np.empty(len(starts), np.uint64)
    for row in range(len(starts)):
        origin, episode = starts[row, 0], starts[row, 1]
        source = fold(fold(0, origin), episode)
        seeds[row] = fold(source, ENV_SEEDS) >> np.uint64(32) if episode else np.uint64(origin)
        keys[row] = fold(source, ACTION_NOISE)
    return seeds, keys


@kernel
def _starts(
    origins: Indices,
    episodes: Indices,
    side: int,
    seatings: NDArray[np.int64],
    cumulative: NDArray[np.float64],
) -> NDArray[np.int64]:
    starts = np.zeros((len(origins), 2 + len(seatings)), np.int64)
    for row in range(len(origins)):
        origin, episode = origins[row], episodes[row]
        starts[row, 0], starts[row, 1] = origin, episode
        own = side if side >= 0 else (origin + episode) % len(seatings)
        key = fold(fold(fold(0, origin), episode), POOL_DRAWS)
        for player in range(1, len(seatings)):
            point, policy = uniform(key, player) * cumulative[player, -1], 0
            while cumulative[player, policy] < point:
                policy += 1
            starts[row, 2 + seatings[own, player]] = policy
    return starts
