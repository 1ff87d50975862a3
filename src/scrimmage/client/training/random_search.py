"""Random search: draw weights, and keep the best."""

from collections.abc import AsyncGenerator

from pydantic import FiniteFloat

from scrimmage.client.training.evaluator import Evaluator, Generation
from scrimmage.client.training.options import Options, PopulationSize, Positive


class RandomSearch(Options):
    population: PopulationSize = 512
    mean: FiniteFloat = 0.0
    """The mean of the weights."""
    std: Positive = 1.0

    async def generations(self, evaluator: Evaluator) -> AsyncGenerator[Generation, None]:
        while True:
            candidates = evaluator.rng.normal(
                self.mean, self.std, (self.population, evaluator.model.size)
            )
            returns = await evaluator.evaluate(candidates)
            yield Generation(candidates[returns.argmax()], returns.max(), returns.mean())
