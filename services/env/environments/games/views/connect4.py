"""Connect Four's board."""

from scrimmage.services.env.environments.games.game import Row, State
from scrimmage.services.env.environments.games.rules.connect4 import COLUMNS, ROWS
from scrimmage.services.env.environments.games.views import Scene, canvas, headline
from scrimmage.services.env.environments.games.views.boards import board_scene

_MARKS = {None: ".", 0: "X", 1: "O"}
_COLOURS = {None: canvas.PAPER, 0: canvas.RED, 1: canvas.YELLOW}

RULES = (
    "The game is Connect Four. Players take turns to drop a piece into a column, where it falls "
    "to the lowest free place. Four pieces in a row, a column or a diagonal win."
)


def scene(state: State) -> Scene:
    return board_scene(state, (ROWS, COLUMNS), 4)


def text(scene: Scene) -> str:
    rows = [" ".join(_MARKS[side] for side in row) for row in scene["board"]]
    numbers = " ".join(map(str, range(COLUMNS)))
    return "\n".join([headline(scene, "red (X)", "yellow (O)"), *rows, numbers])


def seat_view(scene: Scene, seat: int, observation: Row) -> str:
    return f"You are {_MARKS[seat]}.\n{text(scene)}"


def image(scene: Scene) -> canvas.Pixels:
    figure = canvas.Canvas(COLUMNS, ROWS, 48, headline(scene, "red", "yellow"))
    figure.box((0, 0), COLUMNS, ROWS, canvas.BLUE)
    for r, row in enumerate(scene["board"]):
        for c, side in enumerate(row):
            figure.disc((c + 0.5, r + 0.5), 0.4, _COLOURS[side])
            if [r, c] in (scene["line"] or [scene["last"]]):
                figure.disc((c + 0.5, r + 0.5), 0.1, canvas.INK)
    return figure.pixels()
