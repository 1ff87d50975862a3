"""Trains `cartpole_ppo.zip` with Stable-Baselines3."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), n_steps=256, seed=0, device="cpu")
model.learn(80_000)
# Without these, the zip holds no pickled function, and so no path of the machine that made it.
model.save(Path(__file__).with_name("cartpole_ppo.zip"), exclude=["lr_schedule", "clip_range"])
