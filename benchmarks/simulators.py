"""MuJoCo and Box2D against Stable-Baselines3's `evaluate_policy`, and against bare `step`.

python -m benchmarks.simulators [HalfCheetah] [Hopper] [LunarLander] [few] [many]

The network is PPO's default, as initialised, and acts greedily. Both sides are warm: SB3 has made
its environments and loaded its model, and Scrimmage has played the checkpoint before.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium
import psutil

import scrimmage
from benchmarks.harness import Workload, default_stack, rates

FEW = 10
MANY = {"HalfCheetah-v5": 128, "Hopper-v5": 512, "LunarLander-v3": 1024}
CORES = len(os.sched_getaffinity(0))
Recording = list[tuple[int, list[Any]]]
"""Each episode's seed and actions."""

made = cache(gymnasium.make)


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


def posted(client: scrimmage.Client, env_id: str, path: Path, episodes: int) -> Workload:
    seeds = count()  # A new seed each time, so that no episode is reused.
    return lambda: client.run(env_id, path, episodes=episodes, seed=next(seeds)).steps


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
    """The resident and the proportional memory of the supervisor and all below it."""
    supervisor = psutil.Process(client.status().workers[0].pid).parent()
    sizes = [p.memory_full_info() for p in [supervisor, *supervisor.children(recursive=True)]]
    return sum(size.rss for size in sizes) / 2**20, sum(size.pss for size in sizes) / 2**20


def show(title: str, measured: dict[str, float]) -> None:
    print(f"\n| {title} | Steps a second | `auto`, as a multiple | `bus` |\n|---|--:|--:|--:|")
    for name, rate in measured.items():
        ratios = " | ".join(f"{measured[way] / rate:.2f}" for way in ("auto", "bus"))
        print(f"| {name} | {rate:,.0f} | {ratios} |", flush=True)


def compare(clients: dict[str, scrimmage.Client], env_id: str, sizes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, path = checkpoint(env_id, folder)
        for size in sizes:
            episodes = FEW if size == "few" else MANY[env_id]
            ours = {way: posted(client, env_id, path, episodes) for way, client in clients.items()}
            for client in clients.values():
                for _ in range(2):
                    client.run(env_id, path, episodes=FEW, max_steps=20)
            name, peer = best_sb3(model, env_id, episodes, [5, 10] if size == "few" else [32, 64])
            if size == "few":
                show(f"{env_id}, {episodes} episodes", rates({**ours, name: peer}))
                continue
            with bare(model, env_id) as limit:
                measured = rates({**ours, name: peer, f"Bare `step`, {CORES} cores": limit})
            show(f"{env_id}, {episodes} episodes", measured)
        resident, proportional = stack_megabytes(clients["auto"])
        print(f"\nThe stack holds {proportional:.0f} MB ({resident:.0f} MB as a sum of RSS).")


def main() -> None:
    import torch

    torch.set_num_threads(1)  # More threads make so small a network slower.
    named = [name for name in MANY if name.partition("-")[0] in sys.argv] or list(MANY)
    sizes = [size for size in ("few", "many") if size in sys.argv] or ["few", "many"]
    with (
        default_stack() as auto,
        patch.dict(os.environ, SCRIMMAGE_INFERENCE="bus"),
        default_stack() as bus,
    ):
        for env_id in named:
            compare({"auto": auto, "bus": bus}, env_id, sizes)


if __name__ == "__main__":
    main()
