"""REINFORCE (Williams, 1992): make each action likelier by its return-to-go, less a baseline."""

from collections.abc import AsyncGenerator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from scrimmage.client.training.evaluator import CandidateEvaluator, Generation
from scrimmage.client.training.gradients import log_likelihood_gradient
from scrimmage.client.training.model import Floats
from scrimmage.client.training.options import Options, ReinforceFields
from scrimmage.shared.contracts.requests.runs import Count


class Reinforce(ReinforceFields, Options):
    trials: Count = 64
    """Episodes for each update."""

    async def generations(self, evaluator: CandidateEvaluator) -> AsyncGenerator[Generation, None]:
        weights = evaluator.model.initial(evaluator.rng)
        momentum, variance = np.zeros((2, len(weights)))
        for update in count(1):
            rows, mean_return = await evaluator.record(weights, self.horizon)
            (evaluated,) = await evaluator.evaluate(weights[None])
            yield Generation(weights, evaluated, mean_return)

            ends = rows["terminated"] | rows["truncated"]
            returns = returns_to_go(rows["rewards"], ends, self.discount)
            advantages = returns - baselines(returns, rows["episode"], rows["step"])
            gradient = log_likelihood_gradient(evaluator.model, weights, rows, advantages)

            # Adam (Kingma and Ba, 2015) makes the step size independent of the rewards' scale.
            momentum += 0.1 * (gradient - momentum)
            variance += 0.001 * (gradient**2 - variance)
            step = momentum / (1 - 0.9**update) / (np.sqrt(variance / (1 - 0.999**update)) + 1e-8)
            weights = weights + self.learning_rate * step


def returns_to_go(rewards: Floats, ends: NDArray[np.bool_], discount: float) -> Floats:
    """Each row's discounted rewards, up to the next row that `ends` a trajectory. All `[rows]`."""
    returns = rewards.astype(float)
    carried = discount * ~ends
    reach = 1
    while carried.any():  # Each pass doubles how far ahead a row has summed.
        returns[:-reach] += carried[:-reach] * returns[reach:]
        carried[:-reach] *= carried[reach:].copy()
        reach *= 2
    return returns


def baselines(returns: Floats, episodes: NDArray[np.int64], steps: NDArray[np.int32]) -> Floats:
    """For each row, the mean return-to-go of the other episodes at that step, or 0 with none.

    Its own episode is left out, so that the baseline does not depend on the row's action.
    """
    _, episode_step = np.unique(episodes * (int(steps.max()) + 1) + steps, return_inverse=True)
    total = np.bincount(steps, returns)[steps] - np.bincount(episode_step, returns)[episode_step]
    others = np.bincount(steps)[steps] - np.bincount(episode_step)[episode_step]
    return total / np.maximum(others, 1)
