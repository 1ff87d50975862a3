"""Three agents as classes: a rule with memory, a planner, and a wrapped JAX policy.

scrimmage rank nim 'bot:planner(depth=1)' 'bot:planner(depth=9)' random \
    --plugin examples/plugins/agents.py --plugin examples/plugins/nim.py
"""

from functools import cache

import numpy as np

from scrimmage.plugins import bot


@bot("balancer", env=["cartpole", "CartPole-v1"])
class Balancer:
    """Sees only the pole's angle, and remembers the last one to tell where it is going."""

    def __init__(self, ahead=10):
        self.ahead, self.last = ahead, None

    def act(self, observation, mask, rng):
        angle = observation[2]
        change, self.last = 0 if self.last is None else angle - self.last, angle
        return int(angle + self.ahead * change > 0)


@bot("planner", env="nim")
class Planner:
    """Looks `depth` moves ahead, and chooses at random among the best."""

    def __init__(self, depth=4):
        self.depth = depth

    def value(self, stones, depth):
        if stones == 0 or depth == 0:
            return 0 if stones else -1
        return max(-self.value(stones - take, depth - 1) for take in (1, 2, 3) if take <= stones)

    def act(self, observation, mask, rng):
        takes = rng.permutation(np.flatnonzero(mask) + 1)
        return min(takes, key=lambda take: self.value(int(observation[0]) - take, self.depth - 1))


@cache
def load_policy(weights):
    import jax

    parameters = jax.numpy.array(weights)
    return jax.jit(lambda observation: observation @ parameters > 0)


@bot("jax", env=["cartpole", "CartPole-v1"])
class JaxPolicy:
    def __init__(self, weights=(0, 1, 10, 2)):
        self.policy = load_policy(tuple(weights))

    def act(self, observation, mask, rng):
        return int(self.policy(observation))
