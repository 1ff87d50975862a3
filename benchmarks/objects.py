"""`evaluate` on one environment object, against Stable-Baselines3's `evaluate_policy`.

Both get the same live model and the same object. Every call of ours includes reading the model,
copying the environment, and random play for the interval's floor.
"""

import sys
from functools import partial

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import scrimmage
from benchmarks.harness import rates, report

EPISODES = int(sys.argv[1]) if sys.argv[1:] else 10
OURS = "`evaluate`"


def ours(env, policy):
    return scrimmage.evaluate(env, policy, episodes=EPISODES, progress=False).steps


def theirs(env, model):
    return sum(evaluate_policy(model, env, EPISODES, return_episode_rewards=True, warn=False)[1])


def measure(title, env, model):
    workloads = {
        OURS: partial(ours, env, model),
        "`evaluate`, with `model.predict` as a function": partial(
            ours, env, lambda observation: model.predict(observation, deterministic=True)[0]
        ),
        "`evaluate_policy`": partial(theirs, env, model),
    }
    for workload in workloads.values():  # The first call imports modules.
        workload()
    report(f"{title}, {EPISODES} episodes", "Steps a second", rates(workloads), OURS)


if __name__ == "__main__":
    torch.set_num_threads(1)  # With networks this small, more threads only slow the peer down.
    trained = PPO.load("examples/cartpole_ppo.zip", device="cpu")
    measure("CartPole", gymnasium.make("CartPole-v1"), trained)
    # Episodes of these two have a fixed length, so an untrained model does the same work.
    normalized = VecNormalize(make_vec_env("Pendulum-v1"), training=False)
    measure("Pendulum under `VecNormalize`", normalized, PPO("MlpPolicy", normalized, device="cpu"))
    cheetah = gymnasium.make("HalfCheetah-v5")
    measure("HalfCheetah", cheetah, PPO("MlpPolicy", cheetah, device="cpu"))
