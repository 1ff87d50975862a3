"""What games of placing stones share."""

from typing import Any

import numpy as np

from scrimmage.services.env.environments.contract import DRAW
from scrimmage.services.env.environments.games.game import (
    Key,
    Row,
    State,
    equal_sides,
    finish,
    state_dtype,
)
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.runtime.jit import jitable

LINE = 1
BOARD_FULL = 2


def board_state(cells: int, *fields: tuple[Any, ...]) -> np.dtype[Any]:
    """`stones` is a bitboard for each seat, in the game's own layout, and `last` the latest cell.

    `planes` keeps each seat's observation ready, in PettingZoo's layout: for each cell, whether
    it is the seat's, then whether it is the opponent's.
    """
    board = ("stones", "i8", (2,)), ("planes", "i1", (2, 2 * cells)), ("last", "i1")
    return state_dtype(*board, *fields, seats=2)


def board_spec(
    *,
    id: str,
    version: str,
    description: str,
    shape: tuple[int, int],
    sides: tuple[str, str],
    actions: list[str],
) -> EnvSpec:
    observations = Space.box(0, 1, (*shape, 2), np.int8)
    return EnvSpec(
        id=id,
        version=version,
        description=description,
        sides=equal_sides(sides, observations, Space.discrete(len(actions))),
        max_steps=shape[0] * shape[1],
        masked=True,
        uses_seed=False,
        return_bounds=(-1, 1),
        bots=("scripted", "mcts"),
        action_names=tuple(actions),
    )


@jitable
def empty_board(state: State, key: Key) -> None:
    """An episode starts as zeros, which is the empty board."""


@jitable
def place(state: State, cell: int, wins: bool) -> None:
    """Put the mover's stone down, and pass the turn or end the game."""
    mover = state.mover
    state.planes[mover, 2 * cell] = state.planes[1 - mover, 2 * cell + 1] = 1
    state.last = cell
    state.mover = 1 - mover
    state.turn += 1
    if wins:
        state.reward[mover] = 1.0
        state.reward[1 - mover] = -1.0
        finish(state, mover, LINE)
    elif 2 * state.turn == state.planes.shape[1]:
        finish(state, DRAW, BOARD_FULL)


@jitable
def observe(state: State, seat: int, row: Row) -> None:
    for column in range(state.planes.shape[1]):
        row[column] = state.planes[seat, column]
