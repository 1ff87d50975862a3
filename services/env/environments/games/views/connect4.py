"""Connect Four's board."""

from scrimmage.services.env.environments.games.game import State
from scrimmage.services.env.environments.games.rules.connect4 import COLUMNS, ROWS
from scrimmage.services.env.environments.games.views import Scene, headline
from scrimmage.services.env.environments.games.views import canvas as paint
from scrimmage.services.env.environments.games.views.boards import board_scene
from scrimmage.services.env.environments.games.views.canvas import Canvas, Pixels

_MARKS = {None: ".", 0: "X", 1: "O"}
_COLOURS = {None: paint.PAPER, 0: paint.RED, 1: paint.YELLOW}


def scene(state: State) -> Scene:
    return board_scene(state, (ROWS, COLUMNS), 4)


def text(scene: Scene) -> str:
    rows = [" ".join(_MARKS[side] for side in row) for row in scene["board"]]
    numbers = " ".join(map(str, range(COLUMNS)))
    return "\n".join([headline(scene, "red (X)", "yellow (O)"), *rows, numbers])


def image(scene: Scene) -> Pixels:
    canvas = Canvas(COLUMNS, ROWS, 48, headline(scene, "red", "yellow"))
    canvas.box((0, 0), COLUMNS, ROWS, paint.BLUE)
    for r, row in enumerate(scene["board"]):
        for c, side in enumerate(row):
            canvas.disc((c + 0.5, r + 0.5), 0.4, _COLOURS[side])
            if [r, c] in (scene["line"] or [scene["last"]]):
                canvas.disc((c + 0.5, r + 0.5), 0.1, paint.INK)
    return canvas.pixels()
