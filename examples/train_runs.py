"""Trains the tree in `runs/` with Stable-Baselines3: three algorithms, three tasks, five seeds.

The networks are tiny and the training is short, so the tree shows how `scrimmage compare` works,
and says nothing of which algorithm is better. Runs that are already there are kept.
"""

from itertools import product
from pathlib import Path

import torch
from sb3_contrib import TRPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env

ALGORITHMS = {
    "a2c": (A2C, {"n_steps": 16, "learning_rate": 3e-3}),
    "ppo": (PPO, {"n_steps": 128, "batch_size": 256, "learning_rate": 5e-3}),
    "trpo": (TRPO, {"n_steps": 128, "batch_size": 512, "learning_rate": 1e-2}),
}
ENVS = {"Acrobot-v1": 0.99, "CartPole-v1": 0.99, "Pendulum-v1": 0.9}
"""Each with its discount."""
SEEDS, CHECKPOINTS, STEPS_BETWEEN = 5, 3, 8192
# Without these, a zip holds no pickled function, and so no path of the machine that made it.
LEFT_OUT = ["lr_schedule", "clip_range", "ep_info_buffer", "_last_obs", "_last_episode_starts"]


def train(algo, env, seed, folder):
    kind, options = ALGORITHMS[algo]
    options = options | {"gamma": ENVS[env], "policy_kwargs": {"net_arch": [32]}}
    model = kind("MlpPolicy", make_vec_env(env, 8, seed), seed=seed, device="cpu", **options)
    for _ in range(CHECKPOINTS):
        model.learn(STEPS_BETWEEN, reset_num_timesteps=False)
        model.save(folder / f"model_{model.num_timesteps}_steps.zip", exclude=LEFT_OUT)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for seed, algo, env in product(range(SEEDS), ALGORITHMS, ENVS):
        folder = Path(__file__).with_name("runs") / algo / env / f"seed{seed}"
        if len(list(folder.glob("*.zip"))) < CHECKPOINTS:
            folder.mkdir(parents=True, exist_ok=True)
            train(algo, env, seed, folder)
