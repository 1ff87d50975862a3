"""`compare` on the example tree, against a loop of `load` and `evaluate_policy`."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import gymnasium
import torch
from sb3_contrib import TRPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from benchmarks.harness import default_stack

EPISODES = int(os.environ.get("BENCH_EPISODES", "100"))
TREE = Path(__file__).parent.parent / "examples/runs"
ALGORITHMS = {"a2c": A2C, "ppo": PPO, "trpo": TRPO}


def loop():
    for path in sorted(TREE.glob("*/*/*/model_24576_steps.zip")):
        algo, env = path.parts[-4:-2]
        model = ALGORITHMS[algo].load(path, device="cpu")
        evaluate_policy(model, Monitor(gymnasium.make(env)), EPISODES)


def timed(title, work):
    began = time.perf_counter()
    work()
    print(f"| {title} | {time.perf_counter() - began:.2f} |", flush=True)


def ours():
    with tempfile.TemporaryDirectory() as folder, default_stack() as client:
        runs = Path(shutil.copytree(TREE, Path(folder, "runs")))
        late = Path(shutil.move(runs / "ppo/CartPole-v1/seed4", folder))

        def compare(**options):
            client.compare(f"{runs}/{{algo}}/{{env}}/seed{{seed}}", episodes=EPISODES, **options)

        timed("`compare` of 44 runs, on a new stack", compare)
        shutil.move(late, runs / "ppo/CartPole-v1")
        timed("`compare` again, with the 45th added", compare)
        timed("`compare --fresh` of all 45", lambda: compare(fresh=True))


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"| {EPISODES} episodes for each run | Seconds |\n|---|--:|")
    ours()
    timed("A loop of `load` and `evaluate_policy`", loop)
