"""Finished episodes, in columns, as the store keeps them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.jobs.machines import Machine
from scrimmage.shared.contracts.messages.batches import Inference

NO_WINNER = -1
FORFEIT_REASON = "forfeit"


@dataclass
class Episodes:
    """Episodes `start` to `stop` of a job.

    The second axis is the position in a pairing, which stays with a player as sides rotate.
    """

    start: int
    counter: NDArray[np.int64]
    """`[episodes]`: with the job's seed, it determines all of the episode's randomness."""
    seed: NDArray[np.uint32]
    """`[episodes]`: what the environment was reset with."""
    players: NDArray[np.int32]
    """`[episodes, positions]`: indices into `Plan.players`."""
    policies: NDArray[np.int32]
    """`[episodes, positions]`: indices into `Plan.policies`."""
    sides: NDArray[np.int8]
    """`[episodes, positions]`"""
    returns: NDArray[np.float64]
    """`[episodes, positions]`: the mean over the side's seats."""
    winner: NDArray[np.int8]
    """`[episodes]`: a position, or NO_WINNER."""
    length: NDArray[np.int32]
    truncated: NDArray[np.bool_]
    reason: NDArray[np.int16]
    """`[episodes]`: indices into `reasons`."""
    reasons: list[str]
    digest: NDArray[np.uint64]
    """`[episodes]`: a hash of the episode's steps. Equal digests mean the same game."""
    metrics: dict[str, NDArray[np.float64]] = field(default_factory=dict, kw_only=True)
    """`[episodes, positions]` by name, with NaN where the key never came. None is all NaN."""
    counts: dict[str, NDArray[np.int64]] = field(default_factory=dict, kw_only=True)
    """`[episodes, positions]` by `Count.key`. A count that is zero throughout is left out."""
    info_keys: list[str] = field(default_factory=list, kw_only=True)
    """Keys that `info` did have, if a metric that was asked for is missing from `metrics`."""
    reused: bool = field(default=False, kw_only=True)
    """Whether they were copied from an earlier job."""
    inference: Inference | None = field(default=None, kw_only=True)
    """Where their networks ran."""
    machines: list[Machine] = field(default_factory=list, kw_only=True)
    """The kind that played them. Reused episodes may have several, and older ones have none."""
    warnings: list[str] = field(default_factory=list)
    """The env worker's, from `Outcomes`."""

    def __len__(self) -> int:
        return len(self.length)

    @property
    def stop(self) -> int:
        return self.start + len(self)

    def part(self, start: int, stop: int) -> "Episodes":
        """The rows from `start` to `stop` of these episodes."""
        changes: dict[str, Any] = {"start": self.start + start}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                changes[name] = value[start:stop]
            elif isinstance(value, dict):
                changes[name] = {key: column[start:stop] for key, column in value.items()}
        return replace(self, **changes)

    @property
    def forfeited(self) -> NDArray[np.bool_]:
        """`[episodes]`: whether a forfeit ended each."""
        if FORFEIT_REASON not in self.reasons:
            return np.zeros(len(self), np.bool_)
        return self.reason == self.reasons.index(FORFEIT_REASON)
