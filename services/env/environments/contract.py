"""What an environment is: a batch of slots, each holding one episode, that writes into a frame.

One agent, turns, several moves a turn, simultaneous moves and teams differ only in which seats are
`acting`. The play loop checks actions against the masks, counts steps and applies `max_steps`, so
an environment does none of that.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.specs import EnvSpec

RUNNING, TERMINATED, TRUNCATED = range(3)

DRAW = -1
UNDECLARED = -2
"""No winner was named: the side with the highest return wins, and equal returns draw."""

NEW_LIFE = -3
"""The `reason` of a running episode whose last step began a new life, if `spec.has_lives`."""

Indices = NDArray[np.int64]


class Frame(NamedTuple):
    """The state of every slot after its last reset or step. It is passed to kernels whole.

    Rows follow `contracts.spaces`; where sides' spaces differ, the narrower rows are padded.
    """

    acting: NDArray[np.bool_]
    """`[slots, seats]`: who must act now. At least one seat, while the episode runs."""
    observation: NDArray[Any]
    """`[slots, seats, width]`: valid for acting seats, and for all once the episode has ended."""
    mask: NDArray[np.bool_]
    """`[slots, seats, mask_size]`: acting seats' legal actions. Empty unless `spec.masked`."""
    reward: NDArray[np.float64]
    """`[slots, seats]`: from the last step alone."""
    status: NDArray[np.int8]
    """`[slots]`: RUNNING, TERMINATED or TRUNCATED."""
    winner: NDArray[np.int8]
    """`[slots]`: once ended, a side, DRAW or UNDECLARED."""
    reason: NDArray[np.int16]
    """`[slots]`: once ended, an index into `Environment.reasons`."""
    turn: NDArray[np.int32]
    """`[slots]`: the game's own turn counter, from 0."""

    @staticmethod
    def allocate(spec: EnvSpec, slots: int) -> "Frame":
        seats = len(spec.seat_sides)
        width, dtype = spec.observation_row
        return Frame(
            acting=np.zeros((slots, seats), np.bool_),
            observation=np.zeros((slots, seats, width), dtype),
            mask=np.zeros((slots, seats, spec.mask_size), np.bool_),
            reward=np.zeros((slots, seats), np.float64),
            status=np.zeros(slots, np.int8),
            winner=np.full(slots, UNDECLARED, np.int8),
            reason=np.zeros(slots, np.int16),
            turn=np.zeros(slots, np.int32),
        )


class View(TypedDict, total=False):
    """A slot as people see it."""

    text: str
    image: NDArray[np.uint8]
    """`[height, width, 3]`"""
    state: dict[str, Any]
    """Plain JSON, from which the web page draws a built-in game."""
    note: str
    """Why there is none of these. It is shown above the observations."""


class SeatWords(TypedDict, total=False):
    """What a language model is told. It must hold nothing that the seat may not know."""

    rules: str
    view: str
    legal: list[str]
    """A name for each legal value of a Discrete action, in order."""


class SlotError(Exception):
    """The environment failed in one slot. The play loop adds that episode's seed."""

    def __init__(self, slot: int, cause: str) -> None:
        super().__init__(slot, cause)
        self.slot = slot
        self.cause = cause


class Refusal(NamedTuple):
    cause: str
    is_repeated: bool
    """Whether the slot's previous action was refused too."""


class ActionsRefused(SlotError):
    """A step was made in all of its slots but these, whose actions a server found illegal."""

    def __init__(self, refused: dict[int, Refusal]) -> None:
        slot = min(refused)
        super().__init__(slot, refused[slot].cause)
        self.refused = refused


class EnvironmentLost(Exception):
    """The process that held the environment has ended, and this environment did not cause it."""


class Environment(ABC):
    """Each call touches only the slots that it is given, and leaves their state in `frame`."""

    def __init__(self, spec: EnvSpec, slots: int) -> None:
        self.spec = spec
        self.frame = Frame.allocate(spec, slots)
        self.reasons: list[str] = [""]
        """Why episodes end. It may grow; the first entry stands for no stated reason."""
        self.interrupted: dict[int, str] = {}
        """The cause, for each slot whose server failed. Such an episode starts again or fails.

        If `spec.remote`, `reset` and `step` add a slot here and go on with the others.
        """

    def reserve(self, slots: Indices) -> Indices:
        """Those of the free `slots` that can be reset now, and must be. A server may be full."""
        return slots

    @abstractmethod
    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        """Start an episode in each of `slots` `[k]`, with all of its chance drawn from its seed."""

    @abstractmethod
    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        """Advance `slots` `[k]`. `actions[slot, seat]` is the legal action of each acting seat."""

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        """The actions `[rows, width]` of one of `spec.bots`, such as `scripted` or `mcts:100`.

        `slots`, `seats` and `keys` are `[rows]`; a row's chance comes from its key alone.
        """
        raise NotImplementedError(bot)

    def ask(  # noqa: B027
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> None:
        """Let a bot that waits for something begin the moves that `act` will ask for."""

    def answered(self, slots: Indices) -> Indices:
        """Those of `slots` for which `act` would not wait. If there is none, it waits a moment."""
        return slots

    def begin_step(self, slots: Indices, actions: NDArray[Any]) -> bool:
        """Send a server the `actions` `[k, width]` that `step` will be given, unless it has them.

        Returns whether `step` would now go without waiting.
        """
        return True

    def finish(self, slots: Indices) -> None:  # noqa: B027
        """These slots' episodes have ended, or are abandoned."""

    def received(self, slots: Indices) -> list[bytes]:
        """If `spec.logged`, what the server said in each slot's last reset or step."""
        raise NotImplementedError

    def follow(self, received: Sequence[bytes]) -> None:
        """For a replay in one slot: take an episode's `received` in place of the server's words."""
        raise NotImplementedError

    def copies(self, slots: Indices, keys: NDArray[np.uint64]) -> Self:
        """A new environment whose slot `i` is a copy of `slots[i]`, if `spec.copyable`.

        A copy draws its further chance from its key, so that a search cannot foresee the episode's.
        This method copies the frame, and a subclass adds its own state. Copies are not closed.
        """
        copies = copy.copy(self)
        copies.frame = Frame._make(column.take(slots, axis=0) for column in self.frame)
        copies.reasons = list(self.reasons)
        return copies

    def observe(self, slots: Indices) -> None:  # noqa: B027
        """Make every seat's observation valid, for episodes that the play loop has cut short."""

    def task_name(self, slot: int) -> str | None:
        """The task of the slot's episode, or None if there are no tasks."""
        return self.spec.task

    def events(self, slot: int) -> list[dict[str, Any]]:
        """What happened in the slot's last step: each has a `type`, and the `side` affected."""
        return []

    def info(self, slot: int) -> dict[str, Any]:
        """The environment's own `info` from its last reset or step."""
        return {}

    def seat_info(self, slot: int, seat: int) -> dict[str, Any]:
        """The part of `info` from which a seat's metrics are read."""
        return self.info(slot)

    def info_columns(self, slots: Indices) -> dict[str, NDArray[Any]] | None:
        """The `info` of these slots' last steps, as an array `[k, ...]` for each key, or None.

        Metrics are read from it where it is given, which is much faster than from each `info`.
        """
        return None

    def words(self, slot: int, seat: int) -> SeatWords:
        """For an acting seat. What is left out is made from the spec and the observation."""
        return {}

    def render(self, slot: int) -> View:
        return {}

    def outline(self, slot: int) -> View:
        """Like `render`, but free to leave out an image that shows no more than its text."""
        return self.render(slot)

    def close(self) -> None:  # noqa: B027
        """Release what it holds. It is not used again."""
