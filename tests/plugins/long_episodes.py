"""Environments that pay 1 a step, and declare no time limit to Scrimmage."""

import gymnasium
import numpy as np
from gymnasium import spaces

from scrimmage.plugins import environment


@environment("treadmill")
class Treadmill(gymnasium.Env):
    """It ends an episode itself after `max_steps`, or never."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, max_steps=None):
        self.max_steps = max_steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), 1.0, False, self.steps == self.max_steps, {}
