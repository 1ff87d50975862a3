"""What a file of rules provides, and the few things that all rules share.

Rules play one episode, whose whole state is one numpy record. They are `jitable`, so kernels
inline them and tests can call them as plain Python.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import TERMINATED
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, Side
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.runtime.jit import jitable

State = Any
"""A record of a game's `state` dtype, whose fields are attributes."""
Row = NDArray[Any]
Key = np.uint64


def state_dtype(*fields: tuple[Any, ...], seats: int) -> np.dtype[Any]:
    """A game's own fields, after those that every game has. `mover` is the seat that moves next."""
    common = [
        ("turn", "i4"),
        ("reason", "i2"),
        ("status", "i1"),
        ("winner", "i1"),
        ("mover", "i8"),
        ("reward", "f8", (seats,)),
    ]
    return np.dtype([*common, *fields], align=True)


def equal_sides(
    names: Sequence[str], observations: Space, actions: Space, seats: int = 1
) -> tuple[Side, ...]:
    """Sides that share their spaces, with `seats` neighbouring seats each."""
    return tuple(
        Side(
            name=name,
            seats=tuple(range(index * seats, (index + 1) * seats)),
            observation_space=observations,
            action_space=actions,
        )
        for index, name in enumerate(names)
    )


@jitable
def finish(state: State, winner: int, reason: int) -> None:
    state.status = TERMINATED
    state.winner = winner
    state.reason = reason


@jitable
def all_legal(state: State, seat: int, mask: Row) -> None:
    """The `legal` of a game without masks."""


class Argument(NamedTuple):
    """A whole number that `env_args` may set. It is stored in the state's field of that name."""

    default: int
    low: int
    high: int


@dataclass(frozen=True, eq=False, kw_only=True)
class GameRules:
    state: np.dtype[Any]
    """From `state_dtype`. An episode starts with zeros, but for its arguments and `task` index."""
    describe: Callable[..., Any]
    """Takes the arguments, and `task` if there are tasks, by keyword. Returns the EnvSpec."""
    reasons: tuple[str, ...]
    """Why episodes end. `finish` numbers them from 1."""
    reset: Callable[[State, Key], None]
    step: Callable[[State, Any], None]
    """Takes the mover's action, or `[seats, width]` if `simultaneous`. `reward` starts at zero."""
    observe: Callable[[State, int, Row], None]
    """Writes all of a seat's observation row."""
    legal: Callable[[State, int, Row], None] = all_legal
    """Writes all of an acting seat's mask."""
    scripted: Callable[[State, int, Key, Row], None]
    """Writes the action row that the `scripted` bot picks for a seat."""
    simultaneous: bool = False
    """Whether all seats act in every step, rather than the mover alone."""
    tasks: tuple[str, ...] = ()
    """The first is the default."""
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    info: Callable[[State], dict[str, Any]] = lambda state: {"turn": int(state["turn"])}
    events: Callable[[State], list[dict[str, Any]]] = lambda state: []

    @property
    def name(self) -> str:
        """The name of its files in `rules` and `views`."""
        return self.step.__module__.rpartition(".")[2]

    def settings(self, choice: EnvChoice) -> dict[str, Any]:
        """The choice's task and arguments, checked, with defaults for the rest."""
        if choice.wrap is not None:
            raise _bad_choice(
                choice,
                f"cannot be wrapped as {choice.wrap!r}: it is not Gymnasium's.",
            )
        if choice.task is not None and choice.task not in self.tasks:
            raise _unknown(choice, "task", choice.task, self.tasks)
        for name, value in choice.args.items():
            if name not in self.arguments:
                raise _unknown(choice, "argument", name, tuple(self.arguments))
            _, low, high = self.arguments[name]
            if type(value) is not int or not low <= value <= high:
                wanted = f"a whole number from {low} to {high}"
                raise _bad_choice(choice, f"needs {name} to be {wanted}, not {value!r:.60}.")
        defaults = {name: argument.default for name, argument in self.arguments.items()}
        task = {"task": choice.task or self.tasks[0]} if self.tasks else {}
        return defaults | choice.args | task


def _bad_choice(choice: EnvChoice, complaint: str, code: str = "bad_env_args") -> ScrimmageError:
    return ScrimmageError(code, f"{choice.id} {complaint}")


def _unknown(choice: EnvChoice, kind: str, name: str, known: Sequence[str]) -> ScrimmageError:
    offer = f"Its {kind}s are: {', '.join(known)}." if known else f"It has no {kind}s."
    complaint = f"has no {kind} {name!r:.60}.{suggest(name, known)} {offer}"
    return _bad_choice(choice, complaint, "unknown_task" if kind == "task" else "bad_env_args")
