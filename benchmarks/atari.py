"""Pong with a NatureCNN, against ale-py's vector env with torch.

The network is PPO's default, as initialised, and acts greedily. Each side plays 16 games for 200
steps, from their reset.
"""

import os
import tempfile
from itertools import count
from pathlib import Path

import ale_py
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.harness import Workload, default_stack, rates, report

GAME = "PongNoFrameskip-v4"
EPISODES = 16
STEPS = 200


def vector_env(model: PPO, threads: int) -> Workload:
    envs = ale_py.AtariVectorEnv("pong", EPISODES)
    policy = model.policy

    @torch.inference_mode()
    def play() -> int:
        torch.set_num_threads(threads)
        frames = envs.reset(seed=0)[0]
        for _ in range(STEPS):
            features = policy.features_extractor(torch.from_numpy(frames) / 255)
            frames = envs.step(policy.action_net(features).argmax(dim=1).numpy())[0]
        return EPISODES * STEPS

    return play


def main() -> None:
    model = PPO("CnnPolicy", VecFrameStack(make_atari_env(GAME), 4), seed=0, device="cpu")
    with tempfile.TemporaryDirectory() as folder, default_stack() as client:
        model.save(path := Path(folder) / "pong.zip")
        policy = client.upload(path, wrap="atari", frame_stack=4)
        seeds = count()

        def ours(steps: int = STEPS) -> int:
            options = {"episodes": EPISODES, "max_steps": steps, "seed": next(seeds)}
            return client.run(GAME, policy, **options).steps

        ours(2), ours(2)
        peers = {
            f"ale-py's vector env and torch, threads={threads}": vector_env(model, threads)
            for threads in {1, len(os.sched_getaffinity(0))}
        }
        report(GAME, "steps/s", rates({"Scrimmage": ours, **peers}), "Scrimmage")


if __name__ == "__main__":
    main()
