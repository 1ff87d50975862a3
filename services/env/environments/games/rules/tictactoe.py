"""Tic-tac-toe. Cells and actions are numbered as in PettingZoo: 0 to 8, in observation order."""

import numpy as np

from scrimmage.services.env.environments.games.boards import (
    board_spec,
    board_state,
    empty_board,
    observe,
    place,
)
from scrimmage.services.env.environments.games.game import GameRules, Key, Row, State
from scrimmage.shared.rng import uniform
from scrimmage.shared.runtime.jit import jitable

CELLS = 9
LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_HAS_LINE = np.array(
    [any(all(stones >> cell & 1 for cell in line) for line in LINES) for stones in range(2**CELLS)]
)
_LINES_THROUGH = np.bincount(np.ravel(LINES))

SPEC = board_spec(
    id="tictactoe",
    version="1",
    description="Three in a row on a 3 x 3 board, in PettingZoo's layout.",
    shape=(3, 3),
    sides=("x", "o"),
    actions=[f"cell_{cell}" for cell in range(CELLS)],
)


@jitable
def step(state: State, cell: int) -> None:
    state.stones[state.mover] |= 1 << cell
    place(state, cell, _HAS_LINE[state.stones[state.mover]])


@jitable
def _is_free(state: State, cell: int) -> bool:
    return (state.stones[0] | state.stones[1]) >> cell & 1 == 0


@jitable
def legal(state: State, seat: int, mask: Row) -> None:
    for cell in range(CELLS):
        mask[cell] = _is_free(state, cell)


@jitable
def scripted(state: State, seat: int, key: Key, action: Row) -> None:
    """Win, else block, else take the centre, a corner or an edge. It does not see forks."""
    best = 0.0
    for cell in range(CELLS):
        wins = _HAS_LINE[state.stones[seat] | 1 << cell]
        blocks = _HAS_LINE[state.stones[1 - seat] | 1 << cell]
        merit = 100 * wins + 10 * blocks + _LINES_THROUGH[cell] + uniform(key, cell)
        if _is_free(state, cell) and merit > best:
            best = merit
            action[0] = cell


GAME = GameRules(
    state=board_state(CELLS),
    describe=lambda: SPEC,
    reasons=("three_in_a_row", "board_full"),
    reset=empty_board,
    step=step,
    observe=observe,
    legal=legal,
    scripted=scripted,
)
