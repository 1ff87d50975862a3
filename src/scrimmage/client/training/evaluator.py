"""Evaluates a trainer's weights through the services. Each call is one request, on new seeds."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import numpy as np

from scrimmage.client.populations import Columns
from scrimmage.client.training.model import Floats, TrainableModel
from scrimmage.client.training.options import Options
from scrimmage.shared import rng
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.results.documents import Document

DIVERGED = 1e6
"""Beside a weight this large, float32 sums round the ordinary ones away."""

Play = Callable[..., Awaitable[tuple[Document, Columns]]]
"""Evaluates a population, given the request's fields. Returns it, and its trajectories."""


class Generation(NamedTuple):
    """What a method yields after each update."""

    weights: Floats
    """Its best candidate."""
    best_return: float
    """That candidate's mean return."""
    mean_return: float
    """The mean over all of the generation's candidates."""


class BudgetSpent(Exception):
    pass


class CandidateEvaluator:
    def __init__(self, play: Play, model: TrainableModel, options: Options, rotation: int) -> None:
        self.model = model
        self.rng = np.random.default_rng(options.seed)
        self.episodes = self.steps = 0
        self._play = play
        self._options = options
        self._rotation = rotation
        self._requests = 0

    async def evaluate(self, candidates: Floats) -> Floats:
        """The mean return of each of `candidates` `[count, size]`, on common seeds."""
        population, _ = await self._request(candidates, self._options.trials)
        return np.array(population.mean_returns)

    async def record(self, weights: Floats, horizon: int | None) -> tuple[Columns, float]:
        """The trajectories of one candidate's trials with sampled actions, and its mean return."""
        limits = filter(None, (horizon, self._options.max_steps))
        trials = self._options.trials
        max_steps = min(limits, default=None)
        population, rows = await self._request(
            weights[None], trials, record=True, actions="sample", max_steps=max_steps
        )
        rows = {name: rows[name] for name in rows if not name.startswith("final_observations")}
        own = rows["player"] == self._options.side
        return {name: column[own] for name, column in rows.items()}, population.mean_returns[0]

    async def confirm(self, weights: Floats) -> tuple[float, float]:
        """One candidate's mean return on fresh seeds, and its standard error."""
        population, _ = await self._request(weights[None], self._options.confirmations, last=True)
        return population.mean_returns[0], (population.standard_errors or [np.inf])[0]

    async def _request(
        self, candidates: Floats, trials: int, last: bool = False, **fields: Any
    ) -> tuple[Document, Columns]:
        if not (np.abs(candidates) < DIVERGED).all():
            message = (
                f"The weights have diverged: one is {np.abs(candidates).max():.3g}. Lower the "
                "learning rate, or the mean and standard deviation."
            )
            raise ScrimmageError("diverged", message, 422)
        # Part of the budget is reserved for confirming the best candidate.
        reserve = 0 if last else self._rotated(self._options.confirmations)
        needed = self.episodes + len(candidates) * self._rotated(trials) + reserve
        if needed > self._options.budget:
            raise BudgetSpent(needed)
        seed = int(rng.derive(self._options.seed, rng.ENV_SEEDS, self._requests)) >> 11
        self._requests += 1
        fields |= {"episodes": trials, "seed": seed, "gaussian": self.model.layout.gaussian}
        population, rows = await self._play(self.model.unscaled(candidates), **fields)
        self.episodes += population.episodes_done
        self.steps += population.steps
        return population, rows

    def _rotated(self, episodes: int) -> int:
        return episodes + -episodes % self._rotation
