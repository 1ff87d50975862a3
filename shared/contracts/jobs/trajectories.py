"""Recorded trajectories, in columns, as the store keeps them for each shard."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.errors import ScrimmageError


@dataclass
class Trajectories:
    """A row for each decision, sorted by episode, then seat, then step."""

    episode: NDArray[np.int64]
    seat: NDArray[np.int32]
    step: NDArray[np.int32]
    observations: NDArray[Any]
    """`[rows, width]`"""
    masks: NDArray[np.bool_]
    """`[rows, mask_size]`, which is 0 unless the environment gives masks."""
    actions: NDArray[Any]
    """`[rows, width]`"""
    rewards: NDArray[np.float64]
    """What the seat got until its next decision. Its first row also has what came before it."""
    terminated: NDArray[np.bool_]
    """One of the two flags is set in the seat's last row of an episode."""
    truncated: NDArray[np.bool_]
    final_observations: NDArray[Any]
    """`[truncated rows, width]`: what followed each truncated row."""
    texts: dict[str, list[str]] = field(default_factory=dict)
    """What the three arrays of rows leave out, under names such as `observations.mission`."""


def too_large(limit: int) -> ScrimmageError:
    message = (
        f"The trajectories are over the limit of {limit / 2**20:g} MB. Record "
        "fewer or shorter episodes, or raise SCRIMMAGE_MAX_RECORD_BYTES where the workers run."
    )
    return ScrimmageError("record_too_large", message, 413)
