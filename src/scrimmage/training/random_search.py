"""Random search: draw weights, and keep the best."""

from collections.abc import AsyncGenerator

from pydantic import FiniteFloat

from scrimmage.training.arena import Arena, Generation
from scrimmage.training.options import Options, PopulationSize, Positive


class RandomSearch(Options):
    population: PopulationSize = 512
    mean: FiniteFloat = 0.0
    """Of the weights."""
    std: Positive = 1.0

    async def generations(self, arena: Arena) -> AsyncGenerator[Generation, None]:
        while True:
            candidates = arena.rng.normal(self.mean, self.std, (self.population, arena.model.size))
            returns = await arena.evaluate(candidates)
            yield Generation(candidates[returns.argmax()], returns.max(), returns.mean())
