"""A session's log: what each request did to the table, from which the table can be rebuilt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices

START, PLAY = range(2)
ORIGIN, EPISODE, LINEUP = 0, 1, slice(2, None)


class Move(NamedTuple):
    """One call of the table."""

    kind: int
    slots: Indices
    """`[k]`"""
    rows: NDArray[Any]
    """For START, `[k, 2 + sides]`: the seed that the client last gave the slot (its ORIGIN), the
    EPISODE since then, and its LINEUP. For PLAY, every seat's action: `[k, seats, width]`."""


@dataclass
class Entry:
    """One reset or step."""

    mark: int
    """Tells the request from any other with the same `seq`."""
    moves: list[Move]
    check: int
    """A hash of what the client then saw."""

    def __post_init__(self) -> None:
        self.moves = [Move(*move) for move in self.moves]


def current_moves(entries: Sequence[Entry], slots: int) -> Iterator[tuple[int, Move]]:
    """The moves, each with its entry's index, that lead up to the last entry and through it.

    The log is cut at its oldest episode in progress, so other slots' earlier episodes are skipped.
    """
    moves = [(index, move) for index, entry in enumerate(entries) for move in entry.moves]
    last = len(moves) - len(entries[-1].moves)
    since = np.zeros(slots, np.int64)
    # Slots that the last entry begins by resetting need no past.
    for number, (_, move) in enumerate(moves[: last + 1]):
        if move.kind == START:
            since[move.slots] = number
    for number, (index, move) in enumerate(moves):
        if (current := since[move.slots] <= number).any():
            yield index, Move(move.kind, move.slots[current], move.rows[current])
