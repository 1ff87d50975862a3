"""An environment whose steps last until a test lets them end."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import gymnasium
from gymnasium.spaces import Discrete

from scrimmage.plugins import environment


# Declared bounds spare it the random play for a floor, which would enter the gate first.
@environment("gated", return_bounds=(0, 99))
class Gated(gymnasium.Env):
    """Counts its steps. Action 1 writes `entered` in the `gate`, and waits for `open`."""

    observation_space = Discrete(100)
    action_space = Discrete(2)

    def __init__(self, gate=None):
        self.folder = gate and Path(tempfile.gettempdir(), gate)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        # The trial of a new environment is a forked process, and must not be held.
        if action == 1 and self.folder and not multiprocessing.parent_process():
            (self.folder / "entered").touch()
            while not (self.folder / "open").exists():
                time.sleep(0.01)
        self.steps += 1
        return self.steps, 1.0, self.steps == 99, False, {}
