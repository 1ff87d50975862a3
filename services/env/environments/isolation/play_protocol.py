"""What a worker and its child say while the child plays a job. `bytes` are from `wire.dump`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.messages.calls import Call


@dataclass
class PlayShards(Call[None]):
    """Its reply comes after StopPlaying, or with an error."""

    handle: int
    plan: bytes
    bus: str | None
    """The URL of the bus, if the networks do not run in the child."""
    small: bool
    group: int | None


@dataclass
class AddShard:
    shard: bytes


@dataclass
class LoadWeights:
    policy: str
    weights: bytes
    error: list[Any] | None = None


@dataclass
class Replies:
    number: int
    replies: bytes
    error: list[Any] | None = None


@dataclass
class StopPlaying:
    pass


@dataclass
class ShardPlayed:
    start: int
    outcomes: bytes
    recorded: bytes | None


@dataclass
class NeedWeights:
    policy: str


@dataclass
class NeedReplies:
    """A language model's turn."""

    number: int
    call: bytes


@dataclass
class PlayReport:
    slots: int
    finished: int
    """The episodes that have ended since the last report."""
    waiting: list[float]
    """The age of each inference request that has no reply yet."""
    counts: dict[str, float]
    """What each meter has gained since the last report."""


ToChild = AddShard | LoadWeights | Replies | StopPlaying
FromChild = ShardPlayed | NeedWeights | NeedReplies | PlayReport


def episode_places(slots: int) -> list[NDArray[Any]]:
    """Each slot's seed and step. They lie in shared memory, so that a crash can be traced."""
    return [np.zeros(slots, np.uint32), np.zeros(slots, np.int32)]
