"""Live sessions: their steps a second, their latency beside a large run, and their idle memory.

python -m benchmarks.sessions

It needs what benchmarks.openenv_peer needs, which compares one and sixteen of OpenEnv's clients.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import scrimmage
from benchmarks import networks, openenv_peer
from benchmarks.harness import Workload, default_stack, rates, report, worker_megabytes
from scrimmage.live.gym import LiveEnv

SECONDS = 1.0
NUM_ENVS = 256
IDLE_SESSIONS = 1000
LARGE_RUN = 100_000_000
RUNNING = 100_000
"""Sessions alone never reach this rate, so it shows that the large run has begun."""


def main() -> None:
    peer = openenv_peer.best_rate()
    with default_stack() as client, tempfile.TemporaryDirectory() as folder:
        opponent = Path(folder, "connect4.safetensors")
        opponent.write_bytes(networks.as_file(networks.connect4_actor(0)))
        throughput(client, peer)
        idle_memory(client)  # This comes first, since a large run frees its memory slowly.
        latency(client, opponent)


def throughput(client: scrimmage.Client, peer: float) -> None:
    ours = f"`make_vec` of {NUM_ENVS}, `cartpole`"
    workloads = {
        ours: _vector(client, "cartpole"),
        f"`make_vec` of {NUM_ENVS}, `CartPole-v1`": _vector(client, "CartPole-v1"),
        "`make`, `cartpole`": live_steps(client, "cartpole"),
    }
    report("Live CartPole", "steps/s", rates(workloads) | {"OpenEnv at its best": peer}, ours)


def latency(client: scrimmage.Client, opponent: Path) -> None:
    steppers = {
        "`cartpole`": _stepper(client.make("cartpole")),
        "`CartPole-v1`": _stepper(client.make("CartPole-v1")),
        "`connect4` against a network": _stepper(client.make("connect4", opponent=opponent)),
    }
    alone = {name: _milliseconds(step) for name, step in steppers.items()}
    run = client.run("cartpole", [networks.CARTPOLE], episodes=LARGE_RUN, wait=False)
    while client.status().steps_per_second < RUNNING:
        time.sleep(0.1)
    print("\n| A session's step, ms | median, alone | median, beside a run | 99th centile |")
    print("|---|--:|--:|--:|")
    for name, step in steppers.items():
        beside = _milliseconds(step)
        medians = " | ".join(f"{statistics.median(times):.2f}" for times in (alone[name], beside))
        print(f"| {name} | {medians} | {np.percentile(beside, 99):.1f} |", flush=True)
    print(f"\nMeanwhile the run made {client.status().steps_per_second:,.0f} steps/s.")
    client.delete(run)


def idle_memory(client: scrimmage.Client) -> None:
    def leave_idle(env: str) -> None:
        session = client.session(env)
        session.reset()
        session.disconnect()

    print(f"\n| {IDLE_SESSIONS:,} idle sessions | MB, workers and Redis together |\n|---|--:|")
    for env in ("connect4", "CartPole-v1"):
        leave_idle(env)
        before = _megabytes(client)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(leave_idle, [env] * IDLE_SESSIONS))
        print(f"| `{env}` | {_megabytes(client) - before:.0f} |", flush=True)


def _stepper(env: LiveEnv) -> Callable[[], None]:
    """Takes one random legal step, or a reset where that is due."""
    rng, over = np.random.default_rng(0), True

    def step() -> None:
        nonlocal over
        if over:
            env.reset()
        legal = env.action_masks().nonzero()[0]
        over = any(env.step(int(legal[int(rng.random() * len(legal))]))[2:4])

    step()
    return step


def _vector(client: scrimmage.Client, env: str) -> Workload:
    """In Gymnasium's default mode, where a step that only resets an environment is not counted."""
    envs, rng = client.make_vec(env, NUM_ENVS), np.random.default_rng(0)
    envs.reset(seed=0)

    def workload() -> float:
        steps, until = 0.0, time.perf_counter() + SECONDS
        while time.perf_counter() < until:
            steps += envs.step(rng.integers(2, size=NUM_ENVS))[1].sum()
        return steps

    return workload


def live_steps(client: scrimmage.Client, env: str) -> Workload:
    step = _stepper(client.make(env))
    return lambda: len(_milliseconds(step))


def _milliseconds(step: Callable[[], None]) -> list[float]:
    times = [time.perf_counter()]
    while times[-1] - times[0] < SECONDS:
        step()
        times.append(time.perf_counter())
    return (np.diff(times) * 1000).tolist()


def _megabytes(client: scrimmage.Client) -> float:
    servers = [p for p in psutil.Process().children(recursive=True) if "-server" in p.name()]
    assert servers, "the stack's Redis servers were not found"
    redis = sum(server.memory_info().rss for server in servers) / 2**20
    return redis + sum(worker_megabytes(client).values())


if __name__ == "__main__":
    main()
