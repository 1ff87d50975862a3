"""The plug-in that the manual's Slurm scripts name. It counts the episodes that each node begins.

Each episode adds a byte to files in the job's working folder. Only their sizes are ever read,
because a worker loads a plug-in anew when a file that it has read changes.
"""

import multiprocessing
import os
import time
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv
from nim import Nim

from scrimmage.plugins import bot, environment

HELD_AFTER = 500
"""While there is a file `hold`, the game stands still after so many episodes."""

while Path(f"stuck.{os.environ.get('SLURMD_NODENAME')}").exists():  # That node's start waits.
    time.sleep(0.05)


def count_episode(env, seed):
    node = os.environ.get("SLURMD_NODENAME")
    # Every worker describes an environment with seed 0, and tries it in a forked process.
    if not node or not seed or multiprocessing.parent_process():
        return
    attempt = os.environ.get("SLURM_RESTART_COUNT", "0")
    own = Path(f"begun/{env}.{attempt}.{node}")
    everyones = Path(f"begun/{env}.{attempt}")
    for path in (own, everyones):
        with path.open("ab") as file:
            file.write(b".")
    begun = everyones.stat().st_size
    if begun <= own.stat().st_size:
        time.sleep(0.02)  # On a busy machine, one node could otherwise finish the job alone.
    while begun > HELD_AFTER and Path("hold").exists():
        Path(f"held.{node}").touch()
        time.sleep(0.05)


@environment("pole", return_bounds=(0, 50))
class Pole(CartPoleEnv):
    def reset(self, *, seed=None, options=None):
        count_episode("pole", seed)
        self.theta_threshold_radians = 0.06  # The trained policies then fail in some episodes.
        self.steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action):
        self.steps += 1
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.steps == 50, info


@environment("sticks", return_bounds=(-1, 1))
class Sticks(Nim):
    def reset(self, seed):
        count_episode("sticks", seed)
        return super().reset(seed)


@bot("greedy", env="sticks")
def greedy(observation, mask, rng):
    return int(mask.sum())


@bot("careful", env="sticks")
def careful(observation, mask, rng):
    return int(observation[0]) % 4 or 1
