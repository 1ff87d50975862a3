"""The messages of a job's hot path. Each carries a whole batch, in columns."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.jobs.machines import Machine
from scrimmage.shared.contracts.policies.names import PolicyKind

MAX_SHARD = 8192
"""The most episodes in a shard."""
SHORT_ROUND = 512
"""The most episodes in a round that a batched environment plays all at once, if it can."""

Inference = Literal["local", "bus"]
"""Where networks run: beside the environment, or at a policy worker across the bus."""


@dataclass
class Shard:
    """Scheduled episodes, from the grader to an env worker."""

    start: int
    seeds: NDArray[np.uint32]
    """`[episodes]`: for the environment."""
    keys: NDArray[np.uint64]
    """`[episodes]`: for the policies' random choices."""
    lineups: NDArray[np.int32]
    """`[episodes, sides]`: indices into `Plan.policies`."""
    round_size: int
    """The episodes in its whole round, from which a worker knows its fair share."""
    round_stop: int = 0

    def __len__(self) -> int:
        return len(self.seeds)

    def first(self, count: int) -> "Shard":
        """The same shard with only its first `count` episodes."""
        return replace(
            self, seeds=self.seeds[:count], keys=self.keys[:count], lineups=self.lineups[:count]
        )


@dataclass
class Outcomes:
    """How episodes ended, by side, from an env worker to the grader."""

    returns: NDArray[np.float64]
    """`[episodes, sides]`"""
    winner: NDArray[np.int8]
    """`[episodes]`: a side, or NO_WINNER."""
    length: NDArray[np.int32]
    truncated: NDArray[np.bool_]
    reason: NDArray[np.int16]
    """`[episodes]`: indices into `reasons`."""
    digest: NDArray[np.uint64]
    reasons: list[str]
    metrics: NDArray[np.float64] | None = field(default=None, kw_only=True)
    """`[episodes, sides, metrics]`, in the order of `kept_metrics`. NaN where a key never came."""
    counts: NDArray[np.integer[Any]] | None = field(default=None, kw_only=True)
    """`[episodes, sides, len(Count)]`, or None where the plan has nothing to count."""
    info_keys: list[str] = field(default_factory=list, kw_only=True)
    """Keys that `info` did have, to be shown if a metric never appears."""
    inference: Inference | None = field(default=None, kw_only=True)
    machine: Machine | None = field(default=None, kw_only=True)
    warnings: dict[str, list[int]] = field(default_factory=dict, kw_only=True)
    """Each warning for the job's result, with the indices of the episodes that it is about."""


@dataclass
class InferenceRequest:
    """Observations, from an env worker to a policy worker. Each policy's rows lie together."""

    policies: list[str]
    kinds: list[PolicyKind]
    counts: list[int]
    observation_space: str
    """`Space.text`"""
    action_space: str
    observations: NDArray[Any]
    masks: NDArray[np.bool_] | None
    rng_keys: NDArray[np.uint64] | None
    """`[rows]`, or None for greedy actions."""
    states: list[NDArray[Any] | None]
    """For a policy's memory, `[count, state_bytes]`; for a population, each row's candidate."""
    finds_overrides: bool = False
    evaluates: bool = False
    """Whether a search asks. The reply's `actions` are then those of `Network.evaluate`."""


@dataclass
class InferenceReply:
    actions: NDArray[Any]
    states: list[NDArray[np.uint8] | None]
    overrides: NDArray[np.bool_] | None = None
    """`[rows]`, if asked for: whether the mask ruled out the network's first choice."""
