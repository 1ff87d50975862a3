"""`compare` on the example tree, against a loop of `load` and `evaluate_policy`.

Name some of the parts `tree`, `added`, `many`, `loop` and `callback` to run those alone.
"""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from benchmarks.harness import default_stack
from scrimmage.checkpoints import write_mlp

EPISODES = int(os.environ.get("BENCH_EPISODES", "100"))
TREE = Path(__file__).parent.parent / "examples/runs"
PATTERN = "{algo}/{env}/seed{seed}"


def timed(title, work):
    began = time.perf_counter()
    work()
    print(f"| {title} | {time.perf_counter() - began:.2f} |", flush=True)


def tree():
    def whole():
        with default_stack() as client:
            client.compare(TREE / PATTERN, episodes=EPISODES)

    timed("`compare` of the 45 runs, with starting and stopping a new stack", whole)


def added():
    with tempfile.TemporaryDirectory() as folder, default_stack() as client:

        def compare():
            return client.compare(Path(folder, PATTERN), episodes=EPISODES)

        def add(runs):
            for run in runs:
                shutil.copytree(run, Path(folder, run.relative_to(TREE)))

        fifth = set(TREE.glob("*/*/seed4"))
        last = {TREE / "ppo/Acrobot-v1/seed3"}
        add(set(TREE.glob("*/*/*")) - fifth - last)
        compare()
        add(fifth)
        timed("Again, with a seed added to every algorithm and environment (9 runs)", compare)
        add(last)
        timed("Again, with a seed added to one of them (1 run)", compare)


def many():
    """Ten times the checkpoints should take at most ten times as long. The networks are random."""
    rng = np.random.default_rng(0)

    def write_runs(root, checkpoints):
        for algo, seed, step in product("abc", range(15), range(checkpoints)):
            path = root / algo / f"seed{seed}" / f"model_{step}_steps.safetensors"
            path.parent.mkdir(parents=True, exist_ok=True)
            shapes = [(outputs, inputs) for inputs, outputs in pairwise((4, 64, 64, 2))]
            path.write_bytes(write_mlp([(rng.normal(size=s), np.zeros(s[0])) for s in shapes]))

    with default_stack() as client:
        client.run("CartPole-v1", "random", episodes=10)
        compare = partial(client.compare, env="CartPole-v1", episodes=10, checkpoint="best")
        for checkpoints in (10, 100):
            with tempfile.TemporaryDirectory() as folder:
                write_runs(Path(folder), checkpoints)
                title = f"The best of {45 * checkpoints:,} checkpoints, with 10 episodes for each"
                timed(title, partial(compare, Path(folder, "{algo}/seed{seed}")))


def loop():
    import gymnasium
    import torch
    from sb3_contrib import TRPO
    from stable_baselines3 import A2C, PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    def evaluate_all():
        for path in sorted(TREE.glob("*/*/*/model_24576_steps.zip")):
            algo, env = path.parts[-4:-2]
            model = {"a2c": A2C, "ppo": PPO, "trpo": TRPO}[algo].load(path, device="cpu")
            evaluate_policy(model, Monitor(gymnasium.make(env)), EPISODES)

    torch.set_num_threads(1)  # With networks this small, more threads only slow it down.
    timed("A loop of `load` and `evaluate_policy`, after its imports", evaluate_all)


def callback():
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common import callbacks
    from stable_baselines3.common.env_util import make_vec_env

    from scrimmage.sb3 import EvalCallback

    def train(title, callback):
        model = PPO("MlpPolicy", "Pendulum-v1", seed=0, device="cpu")
        timed(f"PPO for 10,240 steps of Pendulum, {title}", lambda: model.learn(10_240, callback))

    torch.set_num_threads(1)
    options = {"n_eval_episodes": 20, "eval_freq": 2048, "verbose": 0}
    train("with no evaluation", None)
    theirs = callbacks.EvalCallback(make_vec_env("Pendulum-v1"), **options)
    train("with SB3's `EvalCallback`: 20 episodes, 5 times", theirs)
    with default_stack() as client:
        train("with Scrimmage's", EvalCallback("Pendulum-v1", client=client, **options))


if __name__ == "__main__":
    print(f"| {EPISODES} episodes for each run | Seconds |\n|---|--:|")
    for part in (tree, added, many, loop, callback):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
