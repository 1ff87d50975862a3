"""Meta-World's ten tasks (MT10) and its scripted experts. See docs/guides/robots.md.

scrimmage run metaworld bot:expert --task all --success any --plugin examples/meta_world.py
"""

import warnings

import gymnasium
import numpy as np
from metaworld.env_dict import MT10_V3
from metaworld.policies import ENV_POLICY_MAP

from scrimmage.plugins import bot, environment

# The experts ask for more than the arm can do, and warn of it at every step.
warnings.filterwarnings("ignore", r"Constant\(s\) may be too high")


@environment("metaworld", tasks=list(MT10_V3), max_steps=500, max_slots=10)
class MetaWorld(gymnasium.Wrapper):
    """A Sawyer arm's task. Each episode's seed places its objects and its goal."""

    def __init__(self, task, render_mode=None):
        env = MT10_V3[task](render_mode=render_mode, camera_name="corner", width=320, height=320)
        # `set_task` would fix one placement. Here `reset` draws it, from the env's own generator.
        env._set_task_called = True
        env.seeded_rand_vec = True
        # MT10 shows the goal, so the space that was made without it must be made again.
        env._partially_observable = False
        del env.sawyer_observation_space
        env.observation_space = env.sawyer_observation_space
        super().__init__(env)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.env.seed(seed)  # Meta-World's own `reset` ignores its seed.
        # Its `reset` places the objects twice, and needs the same placement both times.
        self.env._freeze_rand_vec = False
        self.env.reset_model()
        self.env._freeze_rand_vec = True
        return self.env.reset()

    def render(self):
        return np.rot90(self.env.render(), 2)  # The camera hangs upside down.


@bot("expert", env="metaworld")
class Expert:
    """The task's scripted expert, with Gaussian `noise` added to its actions."""

    def __init__(self, task, noise=0.0):
        self.policy = ENV_POLICY_MAP[task]()
        self.noise = noise

    def act(self, observation, mask, rng):
        action = self.policy.get_action(observation.copy()).clip(-1, 1)
        return np.clip(action + self.noise * rng.standard_normal(4), -1, 1)
