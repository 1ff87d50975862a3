"""A whole command or script that evaluates ten HalfCheetah episodes from a zip, imports included.

It then times the first results of a long run on a warm stack.
The network is an untrained PPO. Every HalfCheetah episode has 1,000 steps, whoever plays it.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from stable_baselines3 import PPO

import scrimmage
from benchmarks.harness import REPEATS, default_stack, rates

ENV = "HalfCheetah-v5"
COMMAND = "`scrimmage run`"
FUNCTION = "`scrimmage.evaluate`"
BEST_SB3 = "A script with SB3, 10 copies"
_SB3 = """
import sys
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
env = make_vec_env(sys.argv[1], n_envs={})
print(evaluate_policy(PPO.load(sys.argv[2], device="cpu"), env, n_eval_episodes=10))
"""
PROGRAMS = {
    COMMAND: ("-m", "scrimmage", "run", "--episodes=10", "--data=data"),
    FUNCTION: (
        "-c",
        "import sys, scrimmage; print(scrimmage.evaluate(*sys.argv[1:], episodes=10))",
    ),
    BEST_SB3: ("-c", _SB3.format(10)),
    "A script with SB3, 1 copy": ("-c", _SB3.format(1)),
}


def run(name: str, path: Path) -> float:
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, *PROGRAMS[name], ENV, str(path)]
        subprocess.run(command, check=True, capture_output=True, cwd=empty)
    return 1


def checkpoint(folder: str) -> Path:
    path = Path(folder, "model.zip")
    PPO("MlpPolicy", ENV, seed=0, device="cpu").save(path)
    return path


def runs_a_second(names: Iterable[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = checkpoint(folder)
        run(FUNCTION, path)  # The first run after an installation compiles the kernels.
        return rates({name: partial(run, name, path) for name in names})


def first_episodes_seconds(client: scrimmage.Client, policy: Path, seed: int) -> float:
    """From posting a long run until a subscriber has its first episodes."""
    began = time.perf_counter()
    job = client.run(ENV, policy, episodes=100_000, seed=seed, wait=False)
    next(client.results(job, ["episodes"]))
    seconds = time.perf_counter() - began
    client.cancel(job)
    return seconds


def main() -> None:
    measured = runs_a_second(PROGRAMS)
    print(f"| Program | Seconds | Over the time of {FUNCTION} |\n|---|--:|--:|")
    for name, rate in measured.items():
        print(f"| {name} | {1 / rate:.2f} | {measured[FUNCTION] / rate:.2f} |")
    with tempfile.TemporaryDirectory() as folder, default_stack() as client:
        path = checkpoint(folder)
        _, *warm = (first_episodes_seconds(client, path, seed) for seed in range(1 + REPEATS))
    print(f"\nThe first of 100,000 episodes come after {statistics.median(warm):.2f} s.")


if __name__ == "__main__":
    main()
