"""MuJoCo and Box2D against Stable-Baselines3's `evaluate_policy`, and against bare `step`.

python -m benchmarks.simulators [HalfCheetah] [Hopper] [LunarLander] [few] [many] [first]

The network is PPO's default, as initialised, and acts greedily. Both sides are warm: SB3 has made
its environments and loaded its model, and Scrimmage has stored the checkpoint and played it before.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium
import psutil

import scrimmage
from benchmarks.harness import REPEATS, Workload, default_stack, rates

FEW = 10
FEW_SECONDS = 0.8
"""Ten episodes may take a tenth of a second, so a timing repeats them for this long."""
MANY = {"HalfCheetah-v5": 128, "Hopper-v5": 512, "LunarLander-v3": 512}
PARTS = ("few", "many", "first")
CORES = len(os.sched_getaffinity(0))
Recording = list[tuple[int, list[Any]]]
"""Each episode's seed and actions."""

made = cache(gymnasium.make)
seeds = count()
"""Each job has a new seed, so that no episode is reused."""


def checkpoint(env_id: str, folder: str) -> tuple[Any, Path]:
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", env_id, seed=0, device="cpu")
    model.save(path := Path(folder) / f"{env_id}.zip")
    return model, path


def sb3(model: Any, env_id: str, copies: int, episodes: int) -> Workload:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    envs = make_vec_env(env_id, copies, seed=0)
    envs.reset()
    return lambda: sum(evaluate_policy(model, envs, episodes, return_episode_rewards=True)[1])


def best_sb3(model: Any, env_id: str, episodes: int, choices: list[int]) -> tuple[str, Workload]:
    """The fastest number of copies, by a trial of at most 32 episodes or one for each copy."""
    trials = {n: sb3(model, env_id, n, min(episodes, max(n, 32))) for n in choices}
    speeds = rates(trials, 1) if len(choices) > 1 else dict.fromkeys(choices, 1)
    copies = max(choices, key=speeds.get)
    return f"SB3, {copies} copies", sb3(model, env_id, copies, episodes)


def posted(client: scrimmage.Client, env_id: str, policy: Any, episodes: int) -> Workload:
    return lambda: client.run(env_id, policy, episodes=episodes, seed=next(seeds)).steps


def repeated(workload: Workload) -> Workload:
    def work() -> float:
        steps, end = 0.0, time.perf_counter() + FEW_SECONDS
        while time.perf_counter() < end:
            steps += workload()
        return steps

    return work


def first_result_seconds(client: scrimmage.Client, env_id: str, policy: Any) -> float:
    """From posting a long job until a subscriber has its first episodes."""
    began = time.perf_counter()
    job = client.run(env_id, policy, episodes=100_000, seed=next(seeds), wait=False)
    next(client.results(job, ["episodes"]))
    seconds = time.perf_counter() - began
    client.cancel(job)
    return seconds


def record(model: Any, env_id: str) -> Recording:
    env, episodes = made(env_id), []
    while sum(len(actions) for _, actions in episodes) < 1000:
        seed = len(episodes)
        observation, over, actions = env.reset(seed=seed)[0], False, []
        while not over:
            actions.append(model.predict(observation, deterministic=True)[0][()])
            observation, _, terminated, truncated, _ = env.step(actions[-1])
            over = terminated or truncated
        episodes.append((seed, actions))
    return episodes


def replay(env_id: str, episodes: Recording, seconds: float) -> int:
    env, steps, end = made(env_id), 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        for seed, actions in episodes:
            env.reset(seed=seed)
            for action in actions:
                env.step(action)
            steps += len(actions)
    return steps


@contextmanager
def bare(model: Any, env_id: str) -> Iterator[Workload]:
    """Every core replays the policy's own episodes, with no network and no bookkeeping."""
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        work = partial(replay, env_id, record(model, env_id))
        list(pool.map(work, [0.5] * CORES))
        yield lambda: sum(pool.map(work, [1.5] * CORES))


def stack_megabytes(client: scrimmage.Client) -> tuple[float, float]:
    """The proportional and the resident memory of the supervisor and all below it."""
    supervisor = psutil.Process(client.status().workers[0].pid).parent()
    sizes = [p.memory_full_info() for p in [supervisor, *supervisor.children(recursive=True)]]
    return sum(size.pss for size in sizes) / 2**20, sum(size.rss for size in sizes) / 2**20


def show(title: str, measured: dict[str, float]) -> None:
    print(f"\n| {title} | Steps a second | `auto`, as a multiple | `bus` |\n|---|--:|--:|--:|")
    for name, rate in measured.items():
        ratios = " | ".join(f"{measured[way] / rate:.2f}" for way in ("auto", "bus"))
        print(f"| {name} | {rate:,.0f} | {ratios} |", flush=True)


def compare(clients: dict[str, scrimmage.Client], env_id: str, part: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, path = checkpoint(env_id, folder)
        ways = {way: (client, env_id, client.upload(path)) for way, client in clients.items()}
    for client, _, policy in [*ways.values()] * 2:
        client.run(env_id, policy, episodes=FEW, max_steps=20, seed=next(seeds))

    def contestants(episodes: int, copies: list[int]) -> dict[str, Workload]:
        name, peer = best_sb3(model, env_id, episodes, copies)
        return {way: posted(*job, episodes) for way, job in ways.items()} | {name: peer}

    if part == "few":
        workloads = {name: repeated(each) for name, each in contestants(FEW, [5, 10]).items()}
        show(f"{env_id}, {FEW} episodes", rates(workloads))
    elif part == "many":
        workloads = contestants(MANY[env_id], [32, 64])
        with bare(model, env_id) as limit:
            measured = rates(workloads | {f"Bare `step`, {CORES} cores": limit})
        show(f"{env_id}, {MANY[env_id]} episodes", measured)
    for way, job in ways.items():
        if part == "first":
            seconds = statistics.median(first_result_seconds(*job) for _ in range(REPEATS))
            print(f"{env_id}, `{way}`: the first of 100,000 episodes come after {seconds:.2f} s.")
        proportional, resident = stack_megabytes(clients[way])
        print(f"`{way}` holds {proportional:.0f} MB ({resident:.0f} as a sum of RSS).", flush=True)


def main() -> None:
    import torch

    torch.set_num_threads(1)  # More threads make so small a network slower.
    named = [name for name in MANY if name.partition("-")[0] in sys.argv] or list(MANY)
    parts = [part for part in PARTS if part in sys.argv] or list(PARTS)
    with (
        default_stack() as auto,
        patch.dict(os.environ, SCRIMMAGE_INFERENCE="bus"),
        default_stack() as bus,
    ):
        # Short jobs come first, so that they do not share the cores with archiving the long ones.
        for part, env_id in product(parts, named):
            compare({"auto": auto, "bus": bus}, env_id, part)


if __name__ == "__main__":
    main()
