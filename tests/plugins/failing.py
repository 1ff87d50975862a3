"""Environments that fail on request, start processes, or name an unlikely winner."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import time
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from scrimmage.plugins import (
    Game,
    Step,
    environment,
)

BAD_SEED = 13
SLEEPER = [sys.executable, "-IS", "-c", "import time; time.sleep(200)"]


@environment("three-steps")
class ThreeSteps(gymnasium.Env):
    """Three steps with reward 1. With a `fault`, the second step of one seed goes wrong."""

    observation_space = spaces.Box(0, 3, (2,))
    action_space = spaces.Discrete(2, start=5)

    def __init__(self, fault=None, seed=BAD_SEED, pause=0.0):
        self.fault, self.bad_seed, self.pause = fault, seed, pause
        self.seen = np.zeros(2, np.float32)  # Reused, as many environments do.

    def reset(self, *, seed=None, options=None):
        self.steps, self.doomed = 0, self.bad_seed in (seed, "all")
        self.seen[:] = 0
        return None if self.fault == "empty reset" else (self.seen, {"pid": os.getpid()})

    def action_masks(self):
        masks = {"no action": [0, 0], "long mask": [1, 1, 1]}
        return masks.get(self.fault, [1, 1]) if self.doomed and self.steps == 2 else [1, 1]

    def step(self, action):
        assert action in (5, 6)
        print("chatter on stdout", flush=True)
        time.sleep(self.pause)
        self.steps += 1
        self.seen[:] = self.steps
        result = (
            self.seen,
            1,
            self.steps == 3,
            False,
            {"pid": os.getpid(), "far": np.float32("inf")},
        )
        return self.fail(*result) if self.doomed and self.steps == 2 else result

    def fail(self, seen, reward, *rest):
        match self.fault:
            case "raise":
                raise RuntimeError("the reactor melted")
            case "exit":
                print("out of coolant", file=sys.stderr, flush=True)
                os._exit(7)
            case "segfault":
                ctypes.string_at(0)
            case "hang" if not multiprocessing.parent_process():  # That is the trial's process.
                print("waiting for a licence", file=sys.stderr, flush=True)
                ctypes.PyDLL(None).sleep(200)  # It keeps the GIL.
            case "short step":
                return seen, reward, False
            case "nan end":
                return seen, reward, np.nan, False, {}
            case "two ends":
                return seen, reward, False, np.zeros(2, bool), {}
            case "grumble":
                print("the coffee is cold", file=sys.stderr, flush=True)
        seen = {"nan": seen * np.nan, "shape": seen[:1], "none": None}.get(self.fault, seen)
        rewards = {"nan reward": np.nan, "no reward": None, "diverged": -1e200}
        return seen, rewards.get(self.fault, reward), *rest


@environment("spawner")
class Spawner(ThreeSteps):
    """Starts a child, and a daemon that leaves its parent and its process group."""

    def reset(self, *, seed=None, options=None):
        seen, info = super().reset(seed=seed)
        if seed == 0:  # The description's look at it.
            return seen, info
        start = f"import subprocess as s; print(s.Popen({SLEEPER}, stdout=-3).pid)"
        daemon = subprocess.check_output([*SLEEPER[:3], start], start_new_session=True)
        return seen, {"pids": [os.getpid(), subprocess.Popen(SLEEPER).pid, int(daemon)]}


@environment("modules")
class Modules(ThreeSteps):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0], {"heavy": sorted({"numba", "torch"} & set(sys.modules))}


@environment("underdog", tasks=["short", "long"], events=["upset"])
class Underdog(Game):
    """A team of two gathers more reward, and the lone seat is declared the winner."""

    sides: ClassVar = {"team": [0, 2], "loner": [1]}
    observation_space: ClassVar = {"team": spaces.Box(0, 9, (3,)), "loner": spaces.Discrete(10)}
    action_space: ClassVar = {"team": spaces.MultiDiscrete([2, 3]), "loner": spaces.Box(0, 1)}

    def __init__(self, task):
        self.length = {"short": 1, "long": 4}[task]

    def reset(self, seed):
        self.steps = 0
        return Step(acting=[0, 1, 2])

    def step(self, actions):
        assert actions[0].shape == (2,) and actions[1].shape == (1,)
        self.steps += 1
        step = Step(acting=[0, 1, 2], rewards=[2, 1, 4], turn=10 * self.steps)
        if self.steps == self.length:
            step.terminated, step.winner, step.reason = True, 1, "checkmate"
            step.events = [{"type": "upset", "side": 1}]
        return step

    def observe(self, seat):
        return self.steps if seat == 1 else [self.steps, seat, 0]

    def mask(self, seat):
        return [0, 1], [1, 0, 0]
