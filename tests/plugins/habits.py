"""Environments with habits that published ones have, and a wrapper."""

import itertools
import random

import gymnasium
import numpy as np
from gymnasium import spaces

from scrimmage.plugins import environment, wrapper


class FiveSteps(gymnasium.Env):
    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(self.pay(action)), self.steps == 5, False, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32)

    def pay(self, action):
        return action


@environment("advised")
class Advised(FiveSteps):
    """Its mask advises against action 0, which costs 10, or with `strict` is an error."""

    def __init__(self, strict=False):
        self.strict = strict

    def action_masks(self):
        return np.array([False, True, True])

    def pay(self, action):
        assert action or not self.strict
        return [-10, 1, 0][action]


@environment("from-minus-one")
class FromMinusOne(FiveSteps):
    action_space = spaces.Discrete(3, start=-1)


@environment("global-dice")
class GlobalDice(FiveSteps):
    """Draws from both global generators, which it seeds as `seeding` says."""

    def __init__(self, seeding="episode"):
        self.seeding = seeding
        if seeding == "built":
            np.random.seed(0)

    def reset(self, *, seed=None, options=None):
        if self.seeding == "episode":
            np.random.seed(seed // 2)
            random.seed(seed // 3)
        return super().reset(seed=seed)

    def pay(self, action):
        return np.random.normal() + random.gauss(0, 1)


@environment("drawn-level")
class DrawnLevel(FiveSteps):
    """Draws from the global generator once, as it is built."""

    def __init__(self):
        self.level = np.random.rand()

    def pay(self, action):
        return self.level / 5


@environment("late-dice")
class LateDice(FiveSteps):
    """Draws only in its last step, which a short trial does not reach."""

    def step(self, action):
        self.steps += 1
        last = self.steps == 300
        return self.observe(), np.random.rand() if last else 0.0, last, False, {}


@environment("worn")
class Worn(FiveSteps):
    """Pays more with each step that this copy has played, or with `shared`, that any has."""

    everyone = itertools.count()

    def __init__(self, shared=False):
        self.wear = self.everyone if shared else itertools.count()

    def pay(self, action):
        return next(self.wear)


@environment("late-space")
class LateSpace(FiveSteps):
    def reset(self, **options):
        self.observation_space = spaces.Box(-1, 1, (10,))
        return super().reset(**options)


class Gym21(FiveSteps):
    def seed(self, seed):
        self.np_random = np.random.default_rng(seed)

    def reset(self):
        self.steps = 0
        return self.observe()

    def step(self, action):
        seen, _, done, _, _ = super().step(action)
        return seen, float(seen[0]), done, {"TimeLimit.truncated": done}


@environment("half-ported")
class HalfPorted(Gym21):
    def reset(self, seed=None):
        return FiveSteps.reset(self, seed=seed)[0]


environment("gym-0.21")(Gym21)
gymnasium.register("RegisteredGym21-v0", Gym21, max_episode_steps=9)


@wrapper("ScaledRewardWrapper")
def scaled(env, by=2):
    return gymnasium.wrappers.TransformReward(env, lambda reward: by * reward)
