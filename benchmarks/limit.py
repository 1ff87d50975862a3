"""The speed limit: Scrimmage's own play loop and networks, a process on each core, with no Redis.

Batches are always full, and nothing is graded or stored.
"""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np

from benchmarks.harness import Workload
from scrimmage.services.env.environments import games
from scrimmage.services.env.play.batch_driver import BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.runs.batch_sizes import QUICK_BATCH
from scrimmage.services.policy.engines.devices import load_network
from scrimmage.shared import rng
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.networks import batching
from scrimmage.shared.runtime.allocator import keep_freed_memory

CORES = len(os.sched_getaffinity(0))
_load = cache(load_network)


@contextmanager
def limit(env: str, policies: Sequence[bytes], steps: int) -> Iterator[Workload]:
    """The first policy plays, against the others where there are two sides."""
    with ProcessPoolExecutor(
        CORES, multiprocessing.get_context("spawn"), keep_freed_memory
    ) as pool:

        def work(steps: int = steps) -> float:
            futures = [pool.submit(_play, env, policies, steps) for _ in range(CORES)]
            return sum(future.result() for future in futures)

        work(100)
        yield work


def _play(env: str, files: Sequence[bytes], steps: int) -> int:
    def infer(request: InferenceRequest) -> InferenceReply:
        pending = batching.PendingRequest(request)
        for key, parts in batching.passes_of([pending]).items():
            batching.forward(_load(files[int(key.policy)], "cpu"), key, parts)
        return pending.reply

    policies = [Policy(id=str(index), kind=PolicyKind.NETWORK) for index in range(len(files))]
    batch = EpisodeBatch(games.make(EnvChoice(id=env), QUICK_BATCH), policies)
    driver = BlockingDriver(batch, infer)
    slots = ended = np.arange(QUICK_BATCH)
    lineups = np.zeros((QUICK_BATCH, len(batch.spec.sides)), np.int32)
    if len(files) > 1:
        lineups[slots, slots % 2] = 1 + slots // 2 % (len(files) - 1)
    for step in range(steps):
        if len(ended):
            keys = rng.derive(step, rng.ACTION_NOISE, ended)
            batch.start(ended, keys.astype(np.uint32), keys, lineups[ended])
        _, ended = driver.advance(slots)
    return steps * QUICK_BATCH
