"""Hill climbing: perturb the weights, and move to the best neighbour."""

from collections.abc import AsyncGenerator

import numpy as np

from scrimmage.client.training.evaluator import CandidateEvaluator, Generation
from scrimmage.client.training.options import Options, PopulationSize, Positive, SearchFields


class HillClimb(SearchFields, Options):
    population: PopulationSize = 128
    std: Positive = 0.5

    async def generations(self, evaluator: CandidateEvaluator) -> AsyncGenerator[Generation, None]:
        weights = evaluator.model.initial(evaluator.rng)
        while True:
            noise = evaluator.rng.normal(
                self.mean, self.std, (self.population, evaluator.model.size)
            )
            # The current weights play the same seeds again, so a lucky score does not last. They
            # come last and so lose ties, which lets the search leave a plateau.
            candidates = np.vstack([weights + noise, weights])
            returns = await evaluator.evaluate(candidates)
            weights = candidates[returns.argmax()]
            yield Generation(weights, returns.max(), returns.mean())
