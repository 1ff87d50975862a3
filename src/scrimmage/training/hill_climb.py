"""Hill climbing: perturb the weights, and move to the best neighbour."""

from collections.abc import AsyncGenerator

import numpy as np
from pydantic import FiniteFloat

from scrimmage.training.arena import Arena, Generation
from scrimmage.training.options import Options, PopulationSize, Positive


class HillClimb(Options):
    population: PopulationSize = 128
    """How many neighbours to try at once."""
    mean: FiniteFloat = 0.0
    """Of the perturbation."""
    std: Positive = 0.5

    async def generations(self, arena: Arena) -> AsyncGenerator[Generation, None]:
        weights = arena.model.initial(arena.rng)
        while True:
            noise = arena.rng.normal(self.mean, self.std, (self.population, arena.model.size))
            # The incumbent plays the same seeds, so that old luck does not protect it. It comes
            # last and so loses ties, which lets the search wander off a plateau.
            candidates = np.vstack([weights + noise, weights])
            returns = await arena.evaluate(candidates)
            weights = candidates[returns.argmax()]
            yield Generation(weights, returns.max(), returns.mean())
