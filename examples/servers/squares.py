"""A stand-in for a robot's simulator: a camera, a position, and an instruction in words."""

import gymnasium
import numpy as np
from gymnasium import spaces

from scrimmage.plugins import environment

COLOURS = ("red", "green", "blue")
PIXELS = 64
SPEED = 0.04
REACH = 0.05


@environment("squares", max_steps=20, return_bounds=(0, 1))
class Squares(gymnasium.Env):
    """Move to the square that the instruction names. Only the image shows where it is."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (PIXELS, PIXELS, 3), np.uint8),
        instruction=spaces.Text(40, charset="abcdefghijklmnopqrstuvwxyz "),
        state=spaces.Box(0, 1, (2,), np.float32),
    )
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        centres = self.np_random.integers(2, PIXELS - 2, (len(COLOURS), 2))
        self.image = np.zeros((PIXELS, PIXELS, 3), np.uint8)
        for channel, (row, column) in enumerate(centres):
            self.image[row - 2 : row + 3, column - 2 : column + 3, channel] = 255
        named = self.np_random.integers(len(COLOURS))
        self.instruction = f"go to the {COLOURS[named]} square"
        self.goal = centres[named] / PIXELS
        self.position = self.np_random.random(2, np.float32)
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + SPEED * np.clip(action, -1, 1), 0, 1)
        success = bool(np.abs(self.position - self.goal).max() < REACH)
        return self.observe(), float(success), success, False, {"is_success": success}

    def observe(self):
        state = self.position.astype(np.float32)
        return {"image": self.image, "instruction": self.instruction, "state": state}
