"""Populations against a plain Gymnasium loop, rollouts against PettingZoo, and how training fares.

python -m benchmarks.training [population] [large_population] [rollouts] [successes] [memory]

With no argument it runs the first three. The last two take minutes each.
"""

import sys
import tempfile
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from safetensors.numpy import load_file

import scrimmage
from benchmarks.harness import default_stack, rates, report, worker_megabytes

TRIALS = 16
PEER_CANDIDATES = 2048
"""The peer plays only this many, since each costs it the same however many there are."""
GENERATIONS = 1000


def gymnasium_steps(weight: np.ndarray, bias: np.ndarray, env: gymnasium.Env, seed: int) -> int:
    """One episode of CartPole, whose return is its length."""
    observation, _ = env.reset(seed=seed)
    steps = 0
    terminated = False
    truncated = False
    while not (terminated or truncated):
        action = int((weight @ observation + bias).argmax())
        observation, _, terminated, truncated, _ = env.step(action)
        steps += 1
    return steps


def gymnasium_mean(policy: Path, seeds: Iterable[int]) -> float:
    """The mean return of a saved linear policy, with no code of ours."""
    tensors = load_file(policy)
    env = gymnasium.make("CartPole-v1")
    weight = tensors["layer0.weight"]
    bias = tensors["layer0.bias"]
    return float(np.mean([gymnasium_steps(weight, bias, env, seed) for seed in seeds]))


def large_population(client: scrimmage.Client) -> None:
    """A second size is timed, since the longest episode's 500 steps are a fixed cost."""
    population(client, 16384)


def population(client: scrimmage.Client, candidates: int = 2048) -> None:
    """A generation of random search: normal weights, most of which drop the pole at once."""
    weights = np.random.default_rng(0).normal(size=(candidates, 10)).astype(np.float32)
    env = gymnasium.make("CartPole-v1")

    def ours() -> float:
        return client.population("cartpole", weights, episodes=TRIALS).candidates

    def plain_loop() -> float:
        for row in weights[:PEER_CANDIDATES]:
            for seed in range(TRIALS):
                gymnasium_steps(row[:8].reshape(2, 4), row[8:], env, seed)
        return PEER_CANDIDATES

    warm_up = client.population("cartpole", weights, episodes=TRIALS)
    measured = rates({"Scrimmage": ours, "Gymnasium loop, numpy": plain_loop})
    title = f"{candidates:,} linear candidates x {TRIALS} trials, {warm_up.steps:,} steps"
    report(title, "candidates/s", measured, "Scrimmage")


def successes(client: scrimmage.Client) -> None:
    print(
        "\n| Method, 10 seeds | cartpole: reached 475 | and 475 in Gymnasium | worst there ", end=""
    )
    print("| median episodes | median seconds | llm-control, seed 0 |\n|---" + "|--:" * 6 + "|")
    for method in ("random-search", "hill-climb", "reinforce"):
        trainings = []
        means = []
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(10):
                out = Path(folder, "best.safetensors")
                trainings.append(client.train("cartpole", method, target=475, seed=seed, out=out))
                means.append(gymnasium_mean(out, range(100 * seed, 100 * seed + 100)))
        reached = np.array([training.status == "reached" for training in trainings])
        episodes, seconds = np.median([(t.episodes_done, t.seconds) for t in trainings], axis=0)
        control = client.train("llm-control", method, target=140, budget=50_000).best.mean_return
        print(
            f"| {method} | {reached.sum()} | {(reached & (np.array(means) >= 475)).sum()} "
            f"| {min(means):.1f} | {episodes:,.0f} | {seconds:.1f} | {control:.1f} |",
            flush=True,
        )


def memory(client: scrimmage.Client) -> None:
    """Short episodes, and populations of 0.9 MB: to keep them would take 900 MB."""
    samples = {}

    def note(training: dict) -> None:
        if (generation := len(training["curve"])) in (100, GENERATIONS // 2, GENERATIONS):
            samples[generation] = {name: p.memory_info().rss / 2**20 for name, p in watched.items()}

    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    roles = {int(name.split()[-1]): name for name in worker_megabytes(client)}
    watched = {roles.get(p.pid, f"{p.name()} {p.pid}"): p for p in family}
    options = {"population": 256, "trials": 1, "hidden": [128], "confirmations": 10}
    budget = GENERATIONS * 256 + 1000
    client.train("cartpole", "random-search", max_steps=5, budget=budget, progress=note, **options)
    print("\n| Resident MB after generation | " + " | ".join(map(str, samples)) + " |")
    print("|---" + "|--:" * len(samples) + "|")
    for name in watched:
        print(f"| {name} | " + " | ".join(f"{row[name]:.0f}" for row in samples.values()) + " |")
    print(f"\nStored policies: {len(client.policies())}")


def rollouts(client: scrimmage.Client) -> None:
    # Imported here, since it loads torch, which `memory` must not.
    import_module("benchmarks.rollouts").rollouts(client)


if __name__ == "__main__":
    rows = (population, large_population, rollouts, successes, memory)
    parts = {part.__name__: part for part in rows}
    for name in sys.argv[1:] or list(parts)[:3]:
        with default_stack() as stack:
            parts[name](stack)
