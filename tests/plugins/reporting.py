"""Environments that report numbers in their info."""

import gymnasium
import numpy as np
import pettingzoo
from gymnasium.spaces import Box, Discrete

from scrimmage.plugins import bot, environment


@environment("errand")
class Errand(gymnasium.Env):
    """Four steps that pay `wage` times the action, and succeed in a quarter of the seeds."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(3)

    def __init__(self, wage=1.0, fare=0.5):
        self.wage, self.fare = wage, fare

    def reset(self, *, seed=None, options=None):
        self.steps, self.lucky = 0, seed % 4 == 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        info = {
            "cost": self.fare * action,
            "parts": {"height": np.float32([1, 7, 2, 4][self.steps - 1])},
        }
        info |= {"note": "text", "is_success": self.steps == 4 and self.lucky}
        if self.lucky and self.steps == 2:
            info["bonus"] = 8
        return np.zeros(1, np.float32), self.wage * float(action), self.steps == 4, False, info


@environment("bidding")
class Bidding(pettingzoo.ParallelEnv):
    """One move. The higher bid wins, and each agent's own info says what it spent."""

    possible_agents = ("player_0", "player_1")

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.seen = dict.fromkeys(self.agents, np.random.default_rng(seed).random(1, np.float32))
        return self.seen, {agent: {} for agent in self.agents}

    def step(self, actions):
        self.agents = []
        infos = {agent: {"spent": bid} for agent, bid in actions.items()}
        return (
            self.seen,
            actions,
            dict.fromkeys(actions, True),
            dict.fromkeys(actions, False),
            infos,
        )


for _action in range(3):
    bot(f"always{_action}", env=["errand", "bidding"])(lambda observation, mask, rng, a=_action: a)
