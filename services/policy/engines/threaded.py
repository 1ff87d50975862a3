"""Spreads the rows of one forward pass over this machine's cores."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

from scrimmage.shared.networks.engine import Engine, Floats, Forward
from scrimmage.shared.runtime.cores import cores

LEAST_SECONDS = 0.0005
"""A thread gets at least this much work, which is about ten times the cost of handing it over."""


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "forward")


class ThreadedEngine:
    """Runs a single-threaded engine on several parts of a batch at once.

    Splitting by rows, and not within an operator, keeps each row's result the same to the last bit.
    """

    def __init__(self, engine: Engine, threads: int) -> None:
        self._engine = engine
        self._threads = threads
        self._row_seconds = 0.0

    def forward(self, inputs: list[Floats], memory: Floats | None) -> Forward:
        def run(part: slice) -> Forward:
            own_memory = None if memory is None else memory[part]
            return self._engine.forward([each[part] for each in inputs], own_memory)

        rows = len(inputs[0])
        count = max(1, min(self._threads, rows, int(rows * self._row_seconds / LEAST_SECONDS)))
        bounds = [rows * index // count for index in range(count + 1)]
        first, *others = (slice(start, stop) for start, stop in pairwise(bounds))
        futures = [_pool().submit(run, part) for part in others]
        # The caller takes a part too, because the runner times a pass by its thread's clock.
        began = time.thread_time()
        results = [run(first)]
        self._row_seconds = (time.thread_time() - began) / first.stop
        if not futures:
            return results[0]
        results += [future.result() for future in futures]
        outputs, value, next_memory = (
            None if parts[0] is None else np.concatenate(parts)
            for parts in zip(*results, strict=True)
        )
        assert outputs is not None
        return Forward(outputs, value, next_memory)
