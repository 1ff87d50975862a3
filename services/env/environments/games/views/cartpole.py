"""The cart on its track."""

import math

from scrimmage.services.env.environments.games.game import Row, State
from scrimmage.services.env.environments.games.rules.cartpole import (
    HALF_LENGTH,
    MAX_POSITION,
    VARIABLES,
)
from scrimmage.services.env.environments.games.views import Scene, canvas, headline

_TRACK = 49
_POLE_ROWS = 5

RULES = (
    "A pole stands on a cart. Push the cart left or right to keep the pole up: each step earns "
    "1, until the pole leans more than 0.209 radians or the cart is more than 2.4 from the "
    "centre. Positive numbers are to the right."
)


def scene(state: State) -> Scene:
    sizes = {"max_position": MAX_POSITION, "pole_length": 2 * HALF_LENGTH}
    return {name: float(state[name]) for name in VARIABLES} | sizes


def text(scene: Scene) -> str:
    """The cart as text. The pole's lean is exaggerated, as the true one is under a character."""
    cart = 5 + round((scene["position"] / scene["max_position"] + 1) / 2 * (_TRACK - 1))
    lean = 4 * scene["angle"]
    mark = "|" if abs(lean) < 0.2 else "/" if lean > 0 else "\\"
    pole = [" " * (cart + round(lean * height)) + mark for height in range(_POLE_ROWS, 0, -1)]
    figures = f"position {scene['position']:+.2f}  angle {math.degrees(scene['angle']):+.1f} deg"
    ground = " " * 5 + "=" * _TRACK
    return "\n".join([headline(scene), *pole, " " * (cart - 2) + "[###]", ground, figures])


def seat_view(scene: Scene, seat: int, observation: Row) -> str:
    return "\n".join(f"{name}: {scene[name]:.4f}" for name in VARIABLES)


def image(scene: Scene) -> canvas.Pixels:
    middle = scene["max_position"] + 0.4
    limit = scene["max_position"]
    length = scene["pole_length"]
    figure = canvas.Canvas(2 * middle, 1.7, 90, headline(scene))
    x = middle + scene["position"]
    y = 1.25
    angle = scene["angle"]
    figure.box((middle - limit, y + 0.25), 2 * limit, 0.04, canvas.STONE)
    figure.box((x - 0.25, y), 0.5, 0.25, canvas.BLUE)
    tip = x + length * math.sin(angle), y - length * math.cos(angle)
    figure.line((x, y), tip, 0.07, canvas.RED)
    figure.disc((x, y), 0.06, canvas.INK)
    return figure.pixels()
