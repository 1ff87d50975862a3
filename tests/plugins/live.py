"""Environments for the tests of live sessions."""

import secrets

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from scrimmage.plugins import environment


@environment("odd-notes")
class OddNotes(gymnasium.Env):
    """Shows the last action, in nested spaces. Its `info` is no JSON."""

    observation_space = action_space = Discrete(2)

    def __init__(self, nested=False):
        if nested:
            parts = {"a": Tuple([Discrete(3, start=1), MultiBinary(2)]), "b": Box(-1, 1, (2, 2))}
            self.observation_space = self.action_space = Dict(parts)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        info = {"best": -np.inf, "counts": np.arange(2), "share": np.float32(0.5)}
        return action, 0.0, self.steps == 3, False, info | {"mixed": np.array([1, np.nan])}


class Weather(gymnasium.Env):
    """Ignores its seed."""

    observation_space, action_space = Discrete(2**30), Discrete(2)

    def reset(self, *, seed=None, options=None):
        return secrets.randbits(30), {}

    def step(self, action):
        return secrets.randbits(30), 1.0, False, False, {}


class Climate(Weather):
    """Repeats itself within one process, and so passes the trial at its first use."""

    usual = secrets.randbits(30)

    def reset(self, *, seed=None, options=None):
        return self.usual, {}

    def step(self, action):
        return self.usual, 1.0, False, False, {}


environment("weather", deterministic=False)(Weather)
environment("climate")(Climate)
