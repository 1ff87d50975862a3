"""An environment whose return is its task's number times its argument."""

import os
import threading

import gymnasium

from scrimmage.plugins import environment


@environment("paid", version="1", tasks=["1", "2"], return_bounds=(0, 100))
class Paid(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, task, pay=1):
        self.reward = int(task) * pay

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if str(self.reward) == os.getenv("HANG_AT_REWARD"):
            threading.Event().wait()
        return 0, self.reward, True, False, {}
