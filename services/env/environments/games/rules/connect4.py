"""Connect Four. As in PettingZoo, row 0 is the top and an action is a column.

A bitboard holds the columns in turn, each from the bottom up and followed by a spare bit, so that
no line runs from one into the next.
"""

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

ROWS = 6
COLUMNS = 7
STRIDE = ROWS + 1

SPEC = board_spec(
    id="connect4",
    version="1",
    description="Connect Four on a 6 x 7 board, in PettingZoo's layout.",
    shape=(ROWS, COLUMNS),
    sides=("red", "yellow"),
    actions=[f"column_{column}" for column in range(COLUMNS)],
)


@jitable
def has_four(stones: int) -> bool:
    fours = 0
    for shift in (1, STRIDE - 1, STRIDE, STRIDE + 1):
        pairs = stones & stones >> shift
        fours |= pairs & pairs >> 2 * shift
    return fours != 0


@jitable
def step(state: State, column: int) -> None:
    height = int(state.heights[column])
    state.heights[column] = height + 1
    state.stones[state.mover] |= 1 << (column * STRIDE + height)
    place(state, (ROWS - 1 - height) * COLUMNS + column, has_four(state.stones[state.mover]))


@jitable
def legal(state: State, seat: int, mask: Row) -> None:
    for column in range(COLUMNS):
        mask[column] = state.heights[column] < ROWS


@jitable
def scripted(state: State, seat: int, key: Key, action: Row) -> None:
    """Win, else block, else play near the middle, but not under the opponent's winning cell."""
    own = state.stones[seat]
    other = state.stones[1 - seat]
    best = -1000.0
    for column in range(COLUMNS):
        height = int(state.heights[column])
        stone = 1 << (column * STRIDE + height)
        concedes = height + 1 < ROWS and has_four(other | stone << 1)
        tactics = 1000 * has_four(own | stone) + 100 * has_four(other | stone) - 10 * concedes
        merit = tactics - abs(column - COLUMNS // 2) + 3 * uniform(key, column)
        if height < ROWS and merit > best:
            best = merit
            action[0] = column


GAME = GameRules(
    state=board_state(ROWS * COLUMNS, ("heights", "i1", (COLUMNS,))),
    describe=lambda: SPEC,
    reasons=("four_in_a_row", "board_full"),
    reset=empty_board,
    step=step,
    observe=observe,
    legal=legal,
    scripted=scripted,
)
