"""The scene of a game of placing stones."""

from itertools import product

from scrimmage.services.env.environments.games.game import State
from scrimmage.services.env.environments.games.views import Scene


def board_scene(state: State, shape: tuple[int, int], length: int) -> Scene:
    """`length` stones in a line win."""
    planes = state.planes[0].reshape(*shape, 2)
    board = [[cell.index(1) if any(cell) else None for cell in row] for row in planes.tolist()]
    return {
        "board": board,
        "mover": int(state.mover),
        "last": list(divmod(int(state.last), shape[1])) if state.turn else None,
        "line": _line(board, int(state.winner), length) if state.winner >= 0 else [],
    }


def _line(board: list[list[int | None]], side: int, length: int) -> list[list[int]]:
    own = [[r, c] for r, row in enumerate(board) for c, owner in enumerate(row) if owner == side]
    lines = (
        [[row + down * step, column + across * step] for step in range(length)]
        for (row, column), (down, across) in product(own, [(0, 1), (1, 0), (1, 1), (1, -1)])
    )
    return next(line for line in lines if all(cell in own for cell in line))
