"""What a large run costs in time, memory and store; and how long a cold start takes.

python -m benchmarks.footprint [growth] [cold]
"""

import subprocess
import sys
import tempfile
import time

import redis

from benchmarks.harness import Workload, default_stack, rates, worker_megabytes
from benchmarks.networks import as_file, connect4_actor
from benchmarks.simulators import checkpoint

COLD_ENV = "HalfCheetah-v5"
SB3_SCRIPT = """
import sys
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
envs = make_vec_env(sys.argv[1], 10)
print(evaluate_policy(PPO.load(sys.argv[2], device="cpu"), envs, 10))
"""


def growth() -> None:
    print("\n| `connect4` episodes | seconds | largest worker, MB | store, bytes an episode |")
    print("|--:|--:|--:|--:|")
    with default_stack() as client:
        policies = [client.upload(as_file(connect4_actor(seed))) for seed in range(2)]
        store = redis.Redis.from_url(client.status().store)
        client.delete(client.run("connect4", policies, episodes=50_000))
        for episodes in (100_000, 1_000_000):
            before, began = store.info()["used_memory"], time.perf_counter()
            peaks: list[float] = []
            run = client.run("connect4", policies, episodes=episodes, wait=False)
            for _ in client.results(run, ["summary"]):
                peaks.append(max(worker_megabytes(client).values()))
            seconds, stored = time.perf_counter() - began, store.info()["used_memory"] - before
            print(f"| {episodes:,} | {seconds:.1f} | {max(peaks):.0f} | {stored / episodes:.0f} |")


def cold() -> None:
    def command(*arguments: object) -> Workload:
        def work() -> float:
            with tempfile.TemporaryDirectory() as data:
                parts = [str(part).replace("{data}", data) for part in arguments]
                subprocess.run([sys.executable, *parts], check=True, capture_output=True, cwd=data)
            return 1

        return work

    with tempfile.TemporaryDirectory() as folder:
        _, path = checkpoint(COLD_ENV, folder)
        run = ("run", COLD_ENV, path, "--episodes=10", "--data={data}")
        measured = rates(
            {
                "`scrimmage run`": command("-m", "scrimmage", *run),
                "A script with SB3, 10 copies": command("-c", SB3_SCRIPT, COLD_ENV, path),
            }
        )
    print(f"\n| 10 episodes of {COLD_ENV}, from no process to the answer | Seconds |\n|---|--:|")
    for name, rate in measured.items():
        print(f"| {name} | {1 / rate:.1f} |")


if __name__ == "__main__":
    for benchmark in (growth, cold):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
