"""A suite is one environment whose episodes take its tasks in turn.

An episode's seed says which task it plays: the range of seeds is cut into one equal part for each
task. So whatever can start an episode from a seed can play a suite, and a stored episode needs no
other record of its task. The low digits of a task's seeds stay uniform, which matters to
environments that pick a start with `seed % 50`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.shared import rng
from scrimmage.shared.contracts.errors import ScrimmageError

ALL_TASKS = "all"
_SEEDS = 2**32


def named_tasks(option: str | None, known: Sequence[str]) -> list[str]:
    """The tasks that the option `task` lists. It is empty if the option is one name, or absent."""
    if option is None or option in known or not known:
        return []
    if option == ALL_TASKS:
        return list(known)
    if "," not in option:
        return []
    names = [name.strip() for name in option.split(",")]
    for index, name in enumerate(names):
        if name not in known:
            message = f"There is no task {name!r:.100}. The tasks are {', '.join(known)}."
            raise ScrimmageError("unknown_task", message, 400, "task")
        if name in names[:index]:
            message = f"The task {name!r} is listed twice. All tasks have the same weight."
            raise ScrimmageError("bad_option", message, 400, "task")
    return names


def env_seeds(seed: int, numbers: ArrayLike, tasks: int) -> NDArray[np.uint32]:
    """A job's environment seeds with these `numbers`. Number `i` plays task `i % tasks`."""
    seeds = rng.env_seeds(seed, numbers)
    if tasks == 1:
        return seeds
    span = _SEEDS // tasks
    return (np.asarray(numbers) % tasks * span + seeds % span).astype(np.uint32)


def task_indices(seeds: NDArray[Any], tasks: int) -> NDArray[np.int64]:
    """The index of the task that each of `seeds` plays."""
    return np.minimum(seeds.astype(np.int64) // (_SEEDS // tasks), tasks - 1)
