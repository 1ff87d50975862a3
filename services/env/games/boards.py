"""What games of placing stones share. `state.cells` holds 0, or 1 + the seat whose stone it is."""

import numpy as np

from scrimmage.services.env.contract import DRAW
from scrimmage.services.env.games.game import Key, Row, State, equal_sides, finish
from scrimmage.shared.environments import EnvSpec
from scrimmage.shared.jit import jitable
from scrimmage.shared.spaces import Space

LINE, BOARD_FULL = 1, 2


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
def end_move(state: State, won: bool, cells: int) -> None:
    """Pass the turn, and end the game if the stone just placed won or was the last of `cells`."""
    mover = state.mover
    state.mover = 1 - mover
    state.turn += 1
    if won:
        state.reward[mover], state.reward[1 - mover] = 1.0, -1.0
        finish(state, mover, LINE)
    elif state.turn == cells:
        finish(state, DRAW, BOARD_FULL)


@jitable
def write_planes(cells: Row, seat: int, row: Row) -> None:
    """PettingZoo's layout: for each cell, whether it is the seat's, then whether the opponent's."""
    for cell in range(len(cells)):
        row[2 * cell] = cells[cell] == 1 + seat
        row[2 * cell + 1] = cells[cell] == 2 - seat
