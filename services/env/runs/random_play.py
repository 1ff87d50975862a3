"""Plays a few episodes at random, to find how badly an episode of an environment can go.

Intervals take the mean return of these episodes as their floor. The seeds are fixed, so every job
gets the same floor, and none of the episodes is a row of a job. Each task of a suite gets
its own episodes and its own floor.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from scrimmage.services.env.runs.shard_player import PlayEvents, PlaysShards
from scrimmage.shared import rng, suites
from scrimmage.shared.contracts.environments.metrics import LENGTH, RETURN
from scrimmage.shared.contracts.jobs.plans import Plan, random_mean_key
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.runtime.tasks import run_until_first

MOST_EPISODES = 8
STEPS = 1000
"""Long episodes are fewer, to take about this many steps in all, since a job waits for them."""
SECONDS = 20
"""Episodes that are unfinished after this long are given up."""
_SEED = 2**63
"""No request can have this seed, so no job plays the same episodes."""


async def random_means(player: PlaysShards, plan: Plan) -> dict[str, float]:
    """The mean return, length and metrics by name, each for the side whose mean is the lowest.

    `plan` has `random` as its only policy. The result is empty if no episode ended in time.
    """
    delivered: asyncio.Queue[Outcomes] = asyncio.Queue()
    played: list[Outcomes] = []

    async def play() -> None:
        for shard in shards(plan, played):
            player.add(shard)
            played.append(await delivered.get())

    events = PlayEvents(lambda _, outcomes, __: delivered.put_nowait(outcomes), lambda: None)
    with suppress(TimeoutError):
        await asyncio.wait_for(run_until_first(play(), player.run(events)), SECONDS)
    return means(plan, played)


def shards(plan: Plan, played: list[Outcomes]) -> Iterator[Shard]:
    """The shards to play. Add each one's outcomes to `played` before asking for the next."""
    tasks = plan.spec.task_count
    yield _shard(plan, 0, tasks)
    episodes = min(STEPS // int(played[0].length.max()), MOST_EPISODES)
    if episodes > 1:
        yield _shard(plan, tasks, episodes * tasks)


def _shard(plan: Plan, start: int, stop: int) -> Shard:
    counters = np.arange(start, stop)
    keys = rng.derive(_SEED, rng.ACTION_NOISE, counters)
    lineups = np.zeros((len(counters), len(plan.spec.sides)), np.int32)
    tasks = plan.spec.task_count
    seeds = suites.env_seeds(_SEED, counters, tasks)
    return Shard(start, seeds, keys, lineups, MOST_EPISODES * tasks)


def means(plan: Plan, played: list[Outcomes]) -> dict[str, float]:
    if not played:
        return {}
    columns = {
        RETURN: np.concatenate([shard.returns for shard in played]),
        LENGTH: np.concatenate([shard.length for shard in played])[:, None],
    }
    for index, metric in enumerate(plan.metrics):
        values = np.concatenate([shard.metrics for shard in played if shard.metrics is not None])
        columns[metric.name] = metric.filled(values[..., index])
    for name, column in list(columns.items()):
        for index, task in enumerate(plan.spec.suite):
            columns[random_mean_key(name, task)] = column[index :: len(plan.spec.suite)]
    by_side = {name: np.ma.masked_invalid(column).mean(axis=0) for name, column in columns.items()}
    return {name: float(sides.min()) for name, sides in by_side.items() if sides.count()}
