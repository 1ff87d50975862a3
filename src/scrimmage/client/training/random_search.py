"""Random search: draw weights, and keep the best."""

from collections.abc import AsyncGenerator

from scrimmage.client.training.evaluator import CandidateEvaluator, Generation
from scrimmage.client.training.options import Options, SearchFields


class RandomSearch(SearchFields, Options):
    async def generations(self, evaluator: CandidateEvaluator) -> AsyncGenerator[Generation, None]:
        while True:
            candidates = evaluator.rng.normal(
                self.mean, self.std, (self.population, evaluator.model.size)
            )
            returns = await evaluator.evaluate(candidates)
            yield Generation(candidates[returns.argmax()], returns.max(), returns.mean())
