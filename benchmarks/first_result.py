"""A whole script that evaluates ten HalfCheetah episodes from a zip, imports included.

The network is an untrained PPO. Every HalfCheetah episode has 1,000 steps, whoever plays it.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from stable_baselines3 import PPO

from benchmarks.harness import rates

ENV = "HalfCheetah-v5"
OURS = "scrimmage.evaluate"
_SB3 = """
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
env = make_vec_env(env_id, n_envs={})
print(evaluate_policy(PPO.load(path, device="cpu"), env, n_eval_episodes=10))
"""
SCRIPTS = {
    OURS: "import scrimmage\nprint(scrimmage.evaluate(env_id, path, episodes=10))",
    "SB3's evaluate_policy, 1 environment": _SB3.format(1),
    "SB3's evaluate_policy, 10 environments": _SB3.format(10),
}


def run(script: str, path: Path) -> float:
    program = f"env_id = {ENV!r}\npath = {str(path)!r}\n{script}"
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)
    return 1


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.zip")
        PPO("MlpPolicy", ENV, seed=0, device="cpu").save(path)
        run(SCRIPTS[OURS], path)  # The first run after an installation compiles the kernels.
        measured = rates({name: partial(run, script, path) for name, script in SCRIPTS.items()})
    print("| Script | Seconds | Scrimmage's time, as a share |\n|---|--:|--:|")
    for name, rate in measured.items():
        print(f"| {name} | {1 / rate:.2f} | {rate / measured[OURS]:.2f} |")


if __name__ == "__main__":
    main()
