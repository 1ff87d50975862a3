"""Environments that a replay cannot reproduce, or cannot show whole."""

import secrets

import numpy as np
from gymnasium.spaces import Box, Discrete

from scrimmage.plugins import Game, Step, environment


@environment("unrepeatable")
class Unrepeatable(Game):
    """Ignores its seed: in its rewards if `pays`, else only in what it shows."""

    sides = {"player": (0,)}  # noqa: RUF012
    observation_space = Box(0, 1, (1,), np.float64)
    action_space = Discrete(2)

    def __init__(self, pays=True):
        self.pays = pays

    def reset(self, seed):
        return Step(acting=[0])

    def step(self, actions):
        return Step(terminated=True, rewards=[self.observe(0)[0] if self.pays else 1])

    def observe(self, seat):
        return [secrets.SystemRandom().random()]


@environment("static")
class Static(Game):
    """Forty steps of noise, which no image format can pack."""

    sides = {"player": (0,)}  # noqa: RUF012
    observation_space = Box(0, 40, (1,))
    action_space = Discrete(2)

    def reset(self, seed):
        self.steps = 0
        return Step(acting=[0])

    def step(self, actions):
        self.steps += 1
        events = [{"type": "tick", "side": 0}]
        return Step(acting=[0], terminated=self.steps == 40, rewards=[1], events=events)

    def observe(self, seat):
        return [self.steps]

    def render(self):
        return np.random.default_rng(self.steps).integers(256, size=(300, 400, 3), dtype=np.uint8)
