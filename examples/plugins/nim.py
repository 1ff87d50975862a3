"""A two-player game as a plain class, and a bot for it.

scrimmage run nim bot:perfect random --plugin examples/plugins/nim.py
"""

import copy

import numpy as np
from gymnasium.spaces import Box, Discrete

from scrimmage.plugins import Game, Step, bot, environment


@environment("nim", return_bounds=(-1, 1))
class Nim(Game):
    """Take one, two or three stones. Whoever takes the last one wins."""

    action_space = Discrete(3, start=1)

    def __init__(self, stones=21):
        self.most = stones
        self.observation_space = Box(0, stones, (1,))

    def reset(self, seed):
        self.stones = np.random.default_rng(seed).integers(self.most // 2, self.most) + 1
        return Step(acting=[0])

    def step(self, actions):
        ((seat, taken),) = actions.items()
        self.stones -= taken
        if self.stones > 0:
            return Step(acting=[1 - seat])
        rewards = [1, -1] if seat == 0 else [-1, 1]
        return Step(terminated=True, rewards=rewards, winner=seat, reason="took the last stone")

    def observe(self, seat):
        return [self.stones]

    def mask(self, seat):
        return [taken <= self.stones for taken in (1, 2, 3)]

    def copy(self, seed):
        """Nim hides nothing, so networks may play it with --search."""
        return copy.copy(self)

    def render(self):
        return "o" * self.stones


@bot("perfect", env="nim")
def perfect(observation, mask, rng):
    """Leave a multiple of four, where that is possible."""
    return int(observation[0]) % 4 or rng.choice(np.flatnonzero(mask)) + 1
