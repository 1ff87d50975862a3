"""Tic-tac-toe's board."""

from scrimmage.services.env.environments.games.game import Row, State
from scrimmage.services.env.environments.games.views import Scene, canvas, headline
from scrimmage.services.env.environments.games.views.boards import board_scene

RULES = (
    "The game is tic-tac-toe. Players take turns to mark a free cell, and three marks in a row, "
    "a column or a diagonal win. A free cell shows its number."
)


def scene(state: State) -> Scene:
    return board_scene(state, (3, 3), 3)


def text(scene: Scene) -> str:
    """A free cell shows the action that takes it."""
    rows = [
        " | ".join(str(3 * r + c) if side is None else "XO"[side] for c, side in enumerate(row))
        for r, row in enumerate(scene["board"])
    ]
    return headline(scene, "X", "O") + "\n" + "\n--+---+--\n".join(rows)


def seat_view(scene: Scene, seat: int, observation: Row) -> str:
    return f"You are {'XO'[seat]}.\n{text(scene)}"


def image(scene: Scene) -> canvas.Pixels:
    figure = canvas.Canvas(3, 3, 90, headline(scene, "X", "O"))
    for r, row in enumerate(scene["board"]):
        for c, side in enumerate(row):
            ground = canvas.SIDE_TINTS[side] if [r, c] in scene["line"] else canvas.FAINT
            figure.box((c + 0.03, r + 0.03), 0.94, 0.94, ground)
            if side == 0:
                figure.line((c + 0.25, r + 0.25), (c + 0.75, r + 0.75), 0.1, canvas.BLUE)
                figure.line((c + 0.25, r + 0.75), (c + 0.75, r + 0.25), 0.1, canvas.BLUE)
            elif side == 1:
                figure.disc((c + 0.5, r + 0.5), 0.31, canvas.RED)
                figure.disc((c + 0.5, r + 0.5), 0.21, ground)
    return figure.pixels()
