"""What a batched version of one of Gymnasium's environments must provide."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.environments.specs import StepCost

Rows = slice | Indices
"""Slots in rising order. Neighbouring slots come as a slice, which numpy indexes without a copy."""
Step = tuple[NDArray[Any], NDArray[Any] | float, NDArray[np.bool_] | None]
"""Observations `[k, width]`, rewards `[k]`, and which episodes terminated, or None if none can."""


class Unsupported(Exception):
    """The batched version cannot play this environment. The text tells the user why."""


class Task(ABC):
    """Many simulations of one environment, which give the same bits as Gymnasium's own.

    A task knows nothing of time limits or wrappers: `BatchedGym` adds those.
    """

    max_slots: ClassVar[int | None] = None
    step_cost: ClassVar[StepCost] = "cheap"
    reset_keys: tuple[str, ...] = ()
    """The keys of `infos` that Gymnasium also gives after a reset."""

    @abstractmethod
    def __init__(self, env: Any, slots: int) -> None:
        """Read every parameter from `env`, an unwrapped environment, which must not be changed."""

    @abstractmethod
    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> NDArray[Any]:
        """Start an episode in each of `slots`, in rising order. Returns `[k, width]`."""

    @abstractmethod
    def step(self, rows: Rows, actions: NDArray[Any]) -> Step:
        """Play `actions` `[k, width]`, which have the dtype that Gymnasium's `step` would get."""

    def infos(self, rows: Rows) -> dict[str, NDArray[Any]]:
        """Gymnasium's `info` from these slots' last steps, with an array `[k, ...]` for each key.

        It is computed only when asked for, and here `rows` may come in any order.
        """
        return {}
