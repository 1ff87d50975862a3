"""The records of one live step: the call, the `TimeStep` that answers it, and what is logged."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema

from scrimmage.shared.contracts.messages.batches import Outcomes
from scrimmage.shared.contracts.messages.calls import MAX_PUBLISHED_BYTES, Call
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.contracts.results.documents import ABSENT, Document


class Verb(StrEnum):
    RESET = auto()
    STEP = auto()
    STATE = auto()


@dataclass
class PlaySession(Call[bytes]):
    """The reply is a packed `TimeStep`, which a gateway can pass to a socket without opening it."""

    published_bytes = MAX_PUBLISHED_BYTES

    session_id: str
    verb: Verb
    render: list[str]
    seq: int | None = None
    nonce: int = 0
    """Without a `seq`, this tells a gateway's repeat from the client's next request."""
    action: Any = None
    seed: int | list[int | None] | None = None
    mask: list[bool] | None = None


class StepKind(IntEnum):
    """0: an episode has just begun. 1: it goes on. 2: it has ended."""

    FIRST = 0
    MID = 1
    LAST = 2


def _per_env(kind: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(kind | list[kind]))


class OpponentMove(Document):
    side: int
    seat: int
    turn: int
    policy_id: str
    action: Any
    action_mask: list[bool] | None


class TimeStep(Document):
    """What the client sees at its turn, or at the end of an episode.

    With `num_envs`, every field but `seq` has a first axis of environments. `final` then has the
    fields from `observation` to `info` of the episodes that ended, and their `slots`.
    """

    # A step is built often and holds arrays, so its values are neither copied nor converted.
    __init__ = dict.__init__

    seq: int
    kind: Annotated[Any, _per_env(StepKind)]
    reward: Annotated[Any, _per_env(float)]
    terminated: Annotated[Any, _per_env(bool)]
    truncated: Annotated[Any, _per_env(bool)]
    reason: Annotated[Any, _per_env(str | None)]
    winner: Annotated[Any, _per_env(int | None)]
    observation: Any
    action_mask: Any
    acting: Any = ABSENT
    turn: Annotated[Any, _per_env(int)]
    length: Annotated[Any, _per_env(int)]
    __annotations__["return"] = Annotated[Any, _per_env(float)]  # The name is a keyword.
    seed: Annotated[Any, _per_env(int)]
    side: Annotated[Any, _per_env(int)]
    opponent: Annotated[Any, _per_env(str | list[str] | None)]
    opponent_id: Annotated[Any, _per_env(str | list[str] | None)]
    info: Annotated[Any, _per_env(dict[str, Any])] = ABSENT
    seat_rewards: Annotated[Any, _per_env(list[float])] = ABSENT
    moves: Annotated[Any, _per_env(list[OpponentMove])] = ABSENT
    events: Annotated[Any, _per_env(list[dict[str, Any]])] = ABSENT
    view: Annotated[Any, _per_env(dict[str, Any])] = ABSENT
    final: dict[str, Any] | None = ABSENT


class BatchCallKind(IntEnum):
    START = 0
    STEP = 1


class BatchCall(NamedTuple):
    """One call of a session's `EpisodeBatch`, as it is logged."""

    kind: BatchCallKind
    slots: NDArray[Any]
    """`[k]`"""
    rows: NDArray[Any]
    """For a start, `[k, 2 + sides]`: the seed that the client last gave the slot, the number of
    episodes since then, and the lineup. For a step, every seat's action: `[k, seats, width]`."""


@dataclass
class LogEntry:
    """One reset or step. A replay of a session's entries rebuilds its episodes in progress."""

    mark: int
    """A hash or nonce that tells the request from any other with the same `seq`."""
    moves: list[BatchCall]
    check: int
    """A hash of the observations that the client then got."""


@dataclass
class FinishedEpisodes(Outcomes):
    """A session's finished episodes, from its owner to a grader."""

    seed: NDArray[np.uint32]
    lineup: NDArray[np.int32]
    """`[episodes, sides]`: indices into `Plan.policies`, where the client is 0."""


@dataclass
class StepCommit:
    """What a reset or a step changes in the store. A field that is None stays as it is."""

    entry: LogEntry
    oldest_seq: int
    """The log is trimmed to this entry, at which the oldest episode in progress began."""
    finished: list[FinishedEpisodes]
    counts: tuple[int, int, int] | None = None
    """How many episodes have begun, have finished, and are in progress."""
    recent_scores: NDArray[np.float64] | None = None
    plan: SessionPlan | None = None
