"""Gymnasium's stock environments beside Stable-Baselines3, EnvPool and the bare simulators.

    python -m benchmarks.simulators [ROW ...]

A row is chosen by its name or by a pattern, such as `Hopper-256` or `'*-trained'`. `--list` names
them all. Each is printed when it ends, as lines of the table in docs/benchmarks.md.
"""

import argparse
import fnmatch
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import scrimmage
from benchmarks.harness import Workload, default_stack, rates, stack_megabytes
from benchmarks.simulator_peers import Job, bare_mujoco_batch, bare_step, envpool, sb3

LEAST_SECONDS = 0.5
"""A job may take a tenth of a second, so a timing repeats it for at least this long."""
SAMPLE_EPISODES = 16

Peer = Callable[[Job], AbstractContextManager[tuple[str, Workload]]]

seeds = count()
"""Each job has a new seed, so that no episode is reused."""


class Stacks(ExitStack):
    """The two stacks, each started when a row first needs it."""

    @cached_property
    def default(self) -> scrimmage.Client:
        return self.enter_context(default_stack())

    @cached_property
    def bus(self) -> scrimmage.Client:
        with patch.dict(os.environ, SCRIMMAGE_INFERENCE="bus"):
            return self.enter_context(default_stack())


class Line(NamedTuple):
    """A line of the table. Its rates are for each second."""

    workload: str
    ours: float
    peer: str
    theirs: float
    target: float
    megabytes: float | None

    def __str__(self) -> str:
        ours, theirs = (f"{x:,.0f}" if x >= 10 else f"{x:.2f}" for x in (self.ours, self.theirs))
        memory = f"{self.megabytes:.0f}" if self.megabytes else ""
        ratio = f"{self.ours / self.theirs:.2f}"
        cells = [self.workload, ours, self.peer, theirs, ratio, f"{self.target:g}", memory]
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Run:
    """A run of one policy, with the ratio to each peer that is aimed for."""

    env_id: str
    episodes: int
    targets: dict[Peer, float]
    trained: bool = False
    bus_target: float | None = None
    """The ratio to the first peer with `--inference bus`, where that is timed too."""

    @property
    def name(self) -> str:
        return f"{self.env_id.partition('-')[0]}-{self.episodes}{'-trained' * self.trained}"

    def __call__(self, stacks: Stacks) -> Iterator[Line]:
        model = self._model()
        clients = {"default": stacks.default} | ({"bus": stacks.bus} if self.bus_target else {})
        ours = {way: self._posted(client, model) for way, client in clients.items()}
        sample = ours["default"](episodes=min(self.episodes, SAMPLE_EPISODES))
        lengths = [episode["length"] for episode in stacks.default.episodes(sample)]
        job = Job(self.env_id, model, np.resize(lengths, self.episodes))
        with ExitStack() as opened:
            peers = dict(opened.enter_context(peer(job)) for peer in self.targets)
            workloads = peers | {
                way: lambda post=post: post(episodes=self.episodes).steps
                for way, post in ours.items()
            }
            measured = rates({name: _repeated(work) for name, work in workloads.items()})
            memory = {way: stack_megabytes(client) for way, client in clients.items()}
        policy = "trained" if self.trained else "new"
        title = f"{self.env_id}, {policy}, {self.episodes:,} x {np.mean(lengths):,.0f} steps"
        for peer, target in zip(peers, self.targets.values(), strict=True):
            yield Line(title, measured["default"], peer, measured[peer], target, memory["default"])
        if self.bus_target:
            peer = next(iter(peers))
            title += ", `bus`"
            yield Line(title, measured["bus"], peer, measured[peer], self.bus_target, memory["bus"])

    def _model(self) -> Any:
        from stable_baselines3 import PPO

        from benchmarks import training_runs

        if self.trained:
            return training_runs.last_model(self.env_id)
        return PPO("MlpPolicy", self.env_id, seed=0, device="cpu")

    def _posted(self, client: scrimmage.Client, model: Any) -> Callable[..., Any]:
        """A function that posts a run. The stack has stored the model, and has played it."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.zip")
            model.save(path)
            policy = client.upload(path)

        def post(**options: Any) -> Any:
            return client.run(self.env_id, policy, seed=next(seeds), **options)

        for _ in range(2):
            post(episodes=self.episodes, max_steps=5)
        return post


def _repeated(workload: Workload) -> Workload:
    def work() -> float:
        steps = 0.0
        end = time.perf_counter() + LEAST_SECONDS
        while time.perf_counter() < end:
            steps += workload()
        return steps

    return work


def cold(stacks: Stacks) -> Iterator[Line]:
    from benchmarks.first_result import BEST_SB3, COMMAND, runs_a_second

    measured = runs_a_second([COMMAND, BEST_SB3])
    title = f"A cold {COMMAND} of 10 HalfCheetah episodes, in runs"
    yield Line(title, measured[COMMAND], BEST_SB3, measured[BEST_SB3], 2, None)


def make_vec(stacks: Stacks) -> Iterator[Line]:
    from benchmarks.sessions import NUM_ENVS, PEER, vector_rates

    measured = vector_rates(stacks.default, ["CartPole-v1"])
    title = f"`make_vec` of {NUM_ENVS} CartPole-v1"
    memory = stack_megabytes(stacks.default)
    yield Line(title, measured["CartPole-v1"], PEER, measured[PEER], 1.5, memory)


def ranking(stacks: Stacks) -> Iterator[Line]:
    from benchmarks.ranking import CHECKPOINTS, OURS, PEER, games_a_second

    measured, _ = games_a_second(stacks.default)
    title = f"Ranking {CHECKPOINTS} networks with their upload, in games"
    yield Line(title, measured[OURS], PEER, measured[PEER], 220, stack_megabytes(stacks.default))


FEW: dict[Peer, float] = {sb3: 2.5}
MANY: dict[Peer, float] = {sb3: 2.8, envpool: 1.2}
RUNS = [
    # Short jobs come first, so that they do not share the cores with archiving the long ones.
    Run("HalfCheetah-v5", 10, FEW, bus_target=0.65),
    Run("Walker2d-v5", 10, FEW),
    Run("Swimmer-v5", 10, FEW),
    Run("HalfCheetah-v5", 10, FEW, trained=True),
    Run("Walker2d-v5", 10, FEW, trained=True),
    Run("Acrobot-v1", 2048, {envpool: 2.5}),
    Run("Pendulum-v1", 2048, {envpool: 2.5}),
    Run("MountainCar-v0", 2048, {envpool: 2.5}),
    Run("Acrobot-v1", 2048, {envpool: 2.5}, trained=True),
    Run("HalfCheetah-v5", 128, MANY, bus_target=2),
    Run("Hopper-v5", 256, MANY),
    Run("Walker2d-v5", 256, MANY),
    Run("HalfCheetah-v5", 128, MANY, trained=True),
    Run("Hopper-v5", 128, MANY, trained=True),
    Run("Walker2d-v5", 128, MANY, trained=True),
    Run("Ant-v5", 128, {bare_mujoco_batch: 0.85}),
    Run("Humanoid-v5", 512, {bare_mujoco_batch: 0.85}),
    Run("LunarLander-v3", 512, {bare_step: 0.85}),
    Run("LunarLander-v3", 512, {bare_step: 0.85}, trained=True),
]
ROWS: dict[str, Callable[[Stacks], Iterator[Line]]] = {run.name: run for run in RUNS}
ROWS |= {row.__name__: row for row in (cold, make_vec, ranking)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"])
    parser.add_argument("--list", action="store_true")
    arguments = parser.parse_args()
    names = []
    for pattern in arguments.rows:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"No row is named {pattern}. The rows are: {' '.join(ROWS)}")
        names += fnmatch.filter(ROWS, pattern)
    if arguments.list:
        print(*names, sep="\n")
        return
    import torch

    torch.set_num_threads(1)  # More threads make so small a network slower.
    print("| Workload | Scrimmage | Peer | The peer's rate | Ratio | Aim | Stack, MB |")
    print("|---|--:|---|--:|--:|--:|--:|")
    with Stacks() as stacks:
        for name in dict.fromkeys(names):
            for line in ROWS[name](stacks):
                print(line, flush=True)


if __name__ == "__main__":
    main()
