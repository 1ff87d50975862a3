"""Environments with several tasks, whose returns are known."""

from typing import ClassVar

import gymnasium
import numpy as np

from scrimmage.plugins import Game, Step, bot, environment

WAGES = {"dust": 0, "cook": 1000, "mend": -50}


@environment("chores", tasks=list(WAGES))
class Chores(gymnasium.Env):
    """Three steps. The return is the task's wage, plus the actions, plus noise from 0 to 1.

    Action 1 succeeds in the second step, and only in `dust` does that last to the end.
    """

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, task, broken=""):
        self.task = task
        self.broken = broken
        self.observation_space = gymnasium.spaces.Box(-100, WAGES[task], (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed = seed
        self.steps = 0
        return self._observation(), {}

    def step(self, action):
        self.steps += 1
        if self.task == self.broken and self.seed > 2:  # The trial's small seeds pass.
            raise ValueError(f"broken by {self.seed}")
        done = self.steps == 3
        reward = action + done * (WAGES[self.task] + self.np_random.random())
        success = bool(action) and (self.steps == 2 or self.task == "dust")
        info = {"success": success, "reason": f"{self.task} done"}
        return self._observation(), float(reward), done, False, info

    def _observation(self):
        return np.array([WAGES[self.task]], np.float32)


@environment("gyms", tasks=["CartPole-v0", "CartPole-v1", "Acrobot-v1"])
def gyms(task):
    return gymnasium.make(task)


@environment("bids", tasks=["highest", "lowest"])
class Bids(Game):
    """Both bid once, and the task says which bid wins."""

    sides: ClassVar = {"first": [0], "second": [1]}
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(100)

    def __init__(self, task):
        self.sign = 1 if task == "highest" else -1

    def reset(self, seed):
        return Step(acting=[0, 1])

    def step(self, actions):
        lead = self.sign * float(np.sign(actions[0] - actions[1]))
        return Step(acting=[], rewards=[lead, -lead], terminated=True)

    def observe(self, seat):
        return 0


@bot("high", env="bids")
def high(observation, mask, rng):
    return 99


@bot("diligent", env="chores")
def diligent(observation, mask, rng):
    return 1


@bot("never_mends", env="chores")
class NeverMends:
    def __init__(self, task):
        self.task = task

    def act(self, observation, mask, rng):
        assert observation[0] == WAGES[self.task]
        return int(self.task != "mend")
