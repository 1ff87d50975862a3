"""Agents that do not repeat themselves, or that hold something until they are closed."""

import asyncio
import secrets
import tempfile
from pathlib import Path

import numpy as np

from scrimmage.plugins import bot


@bot("unseeded", env=["tictactoe", "cartpole"], deterministic=False)
def unseeded(observation, mask, rng):
    return secrets.choice(range(2) if mask is None else np.flatnonzero(mask))


@bot("first-legal", env="tictactoe", deterministic=False)
def first_legal(observation, mask, rng):
    return mask.argmax()


@bot("holder", env="cartpole", deterministic=False)
class Holder:
    """Keeps a file in the folder `gate` for as long as it is open."""

    def __init__(self, gate="", then="play"):
        self.file = Path(tempfile.gettempdir(), Path(gate).name, secrets.token_hex(8))
        self.file.with_suffix(".open").touch()
        self.then = then

    async def act(self, observation, mask, rng):
        if self.then == "raise":
            raise ValueError("a mistake")
        await asyncio.sleep(1000 if self.then == "wait" else 0)
        return 0

    async def close(self):
        self.file.with_suffix(".open").rename(self.file.with_suffix(".closed"))
