"""One step's worth of decisions, as rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.environments import Side
from scrimmage.shared.contracts.plans import Policy


class Group(NamedTuple):
    """The rows that one policy must answer."""

    policy: Policy
    rows: slice


class Block(NamedTuple):
    """The rows of all sides that have the spaces of `side`. Networks' groups come first."""

    side: Side
    rows: slice
    groups: list[Group]


@dataclass
class ActionBatch:
    """A row for each seat that must act in `slots`. Whoever decides a row fills in its action."""

    slots: Indices
    slot: Indices
    """`[rows]`"""
    seat: Indices
    """`[rows]`"""
    observations: NDArray[Any]
    masks: NDArray[np.bool_]
    keys: NDArray[np.uint64]
    actions: NDArray[Any]
    blocks: list[Block]
