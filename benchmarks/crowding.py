"""Whether jobs harm each other: small work beside 20 slow jobs, and networks beyond the cache."""

import math
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

import scrimmage
from benchmarks.harness import default_stack, rates, report
from scrimmage.checkpoints import write_mlp

CARTPOLE = Path(__file__).parent.parent / "examples" / "cartpole_ppo.zip"
SLOW_JOBS = 20
SMALL_RUNS = 5
LIVE_STEPS = 500
PLUGIN = '''
import time
from scrimmage.plugins import bot

@bot("ponder", env="connect4")
def ponder(observation, mask, rng):
    """Computes for 20 ms a move."""
    until = time.process_time() + 0.02
    while time.process_time() < until:
        pass
    return int(mask.argmax())
'''


def large_network(seed: int, width: int) -> bytes:
    random = np.random.default_rng(seed)
    layers = [
        (random.normal(0, 1 / math.sqrt(inputs), (outputs, inputs)), np.zeros(outputs))
        for inputs, outputs in pairwise((84, width, width, 7))
    ]
    return write_mlp(layers, "tanh")


def small_work(client: scrimmage.Client) -> tuple[float, float, float]:
    """The slowest of a few runs of ten episodes, and a live step's median and 99th percentile."""
    runs = []
    steps = []
    for seed in range(SMALL_RUNS):
        began = time.perf_counter()
        client.run("cartpole", CARTPOLE, episodes=10, seed=seed)
        runs.append(time.perf_counter() - began)
    with client.session("connect4", opponent="random", num_envs=1, autoreset="same_step") as live:
        seen = live.reset(seed=0)
        for _ in range(LIVE_STEPS):
            time.sleep(0.002)
            began = time.perf_counter()
            seen = live.step(seen["action_mask"].argmax(axis=1))
            steps.append(time.perf_counter() - began)
    return max(runs), *np.percentile(steps, [50, 99])


def beside_slow_jobs(client: scrimmage.Client, kinds: list[str]) -> None:
    slow = {
        "search": "mcts:20000",
        "network": client.upload(large_network(0, 2500)).id,
        "quick": "random",
        "plug-in": "bot:ponder",
    }
    loads = {"nothing": [], **{kind: [policy] * SLOW_JOBS for kind, policy in slow.items()}}
    loads["mixed"] = [*slow.values()] * (SLOW_JOBS // len(slow))
    for policy in slow.values():
        client.run("connect4", [policy, "random"], episodes=2, max_steps=2)
    small_work(client)
    print("\n| Beside 20 jobs | Ten episodes, s | Live step, median ms | 99th percentile |")
    print("|---|--:|--:|--:|")
    for kind in kinds or loads:
        jobs = [
            client.run("connect4", [policy, "random"], episodes=10**8, seed=seed, wait=False)
            for seed, policy in enumerate(loads[kind])
        ]
        time.sleep(3 if jobs else 0)
        run, median, worst = small_work(client)
        for job in map(client.get, jobs):
            assert job.status == "running", (job.status, job.error)
        print(f"| {kind} | {run:.2f} | {1000 * median:.1f} | {1000 * worst:.1f} |", flush=True)
        for job in jobs:
            client.delete(job)


def beyond_the_cache(client: scrimmage.Client) -> None:
    """The default cache holds twenty of these, and not thirty."""
    pool = [client.upload(large_network(seed, 1400)).id for seed in range(30)]

    def against(count: int) -> float:
        return client.run("connect4", ["random", pool[:count]], episodes=3000).steps

    measured = rates({f"{n} networks": lambda n=n: against(n) for n in (20, 30)})
    report("Connect Four, 8 MB each", "moves/s", measured, "30 networks")


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (plugin := Path(folder) / "ponder.py").write_text(PLUGIN)
        with default_stack(plugins=[plugin]) as client:
            if parts != ["cache"]:
                beside_slow_jobs(client, parts)
            if parts in ([], ["cache"]):
                beyond_the_cache(client)


if __name__ == "__main__":
    main(sys.argv[1:])
