"""Live sessions: their speed, disk writes, latency beside a large run, and idle memory.

python -m benchmarks.sessions [vector] [disk] [idle] [latency]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from gymnasium.vector import VectorEnv

import scrimmage
from benchmarks import networks
from benchmarks.harness import default_stack, rates, report, worker_megabytes
from scrimmage.client.live.gym import LiveEnv

SECONDS = 1.0
NUM_ENVS = 256
PEER = "Gymnasium's `SyncVectorEnv`"
DISK_STEPS = 1000
IDLE_SESSIONS = 1000
LARGE_RUN = 100_000_000
RUNNING = 100_000
"""Sessions alone never reach this rate, so it shows that the large run has begun."""


def vector() -> None:
    with default_stack() as client:
        measured = vector_rates(client, ["cartpole", "CartPole-v1"])
    report(f"`make_vec` of {NUM_ENVS}", "steps/s", measured, "CartPole-v1")


def vector_rates(client: scrimmage.Client, env_ids: list[str]) -> dict[str, float]:
    """Steps a second of a session of each id, and of Gymnasium's own vector of CartPole-v1."""
    vectors = {PEER: gymnasium.make_vec("CartPole-v1", NUM_ENVS, vectorization_mode="sync")}
    vectors |= {env_id: client.make_vec(env_id, NUM_ENVS) for env_id in env_ids}
    for envs in vectors.values():
        envs.reset(seed=0)
        _step_for_a_while(envs)
    measured = rates({name: partial(_step_for_a_while, envs) for name, envs in vectors.items()})
    for envs in vectors.values():
        envs.close()
    return measured


def disk() -> None:
    """What the data folder gains, which counts the episodes' grades too."""
    with tempfile.TemporaryDirectory() as data, scrimmage.connect(data=data) as client:
        envs = client.make_vec("connect4", NUM_ENVS)
        rng = np.random.default_rng(0)
        envs.reset(seed=0)
        before = _folder_bytes(data)
        for _ in range(DISK_STEPS):
            envs.step((rng.random((NUM_ENVS, 7)) * envs.action_masks()).argmax(axis=1))
        envs.session.get()
        each = (_folder_bytes(data) - before) / DISK_STEPS
    print(f"\nA session of {NUM_ENVS} `connect4` games writes {each / 1000:.1f} kB a step.")


def latency() -> None:
    with default_stack() as client:
        _latency(client, client.upload(networks.as_file(networks.connect4_actor(0))))


def idle() -> None:
    with default_stack() as client:
        _idle_memory(client)


def _latency(client: scrimmage.Client, opponent: str) -> None:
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


def _idle_memory(client: scrimmage.Client) -> None:
    def leave_idle(env: str) -> None:
        session = client.session(env)
        session.reset()
        session.disconnect()

    print(f"\n| {IDLE_SESSIONS:,} idle sessions | MB, workers and Redis together |\n|---|--:|")
    for env in ("connect4", "CartPole-v1"):
        for _ in range(30):  # Each worker must have loaded the environment.
            leave_idle(env)
        before = _megabytes(client)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(leave_idle, [env] * IDLE_SESSIONS))
        print(f"| `{env}` | {_megabytes(client) - before:.0f} |", flush=True)


def _stepper(env: LiveEnv) -> Callable[[], None]:
    """Takes one random legal step, or a reset where that is due."""
    rng = np.random.default_rng(0)
    over = True

    def step() -> None:
        nonlocal over
        if over:
            env.reset()
        legal = env.action_masks().nonzero()[0]
        over = any(env.step(int(legal[int(rng.random() * len(legal))]))[2:4])

    step()
    return step


def _step_for_a_while(envs: VectorEnv) -> float:
    """Returns the steps. Each pays a reward of 1, so a step that only resets is not counted."""
    rng = np.random.default_rng(0)
    steps = 0.0
    began = time.perf_counter()
    while time.perf_counter() < began + SECONDS:
        steps += envs.step(rng.integers(2, size=envs.num_envs))[1].sum()
    return steps


def _folder_bytes(folder: str) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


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
    rows = {row.__name__: row for row in (vector, disk, idle, latency)}
    for name in sys.argv[1:] or rows:
        rows[name]()
