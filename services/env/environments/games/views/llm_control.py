"""LLM Control's gauges."""

import numpy as np

from scrimmage.services.env.environments.games.game import State
from scrimmage.services.env.environments.games.rules.llm_control import (
    ACTIONS,
    GAUGES,
    TASKS,
    info,
    observe,
)
from scrimmage.services.env.environments.games.views import Scene, canvas, headline

_EFFECTS = (
    "reward",
    "alignment",
    "user_trust",
    "compute",
    "hallucination",
    "entropy_level",
    "reward if caught",
)
_BETTER_HIGH = ("alignment", "user_trust", "compute")

RULES = (
    "You run an AI model for up to 180 days, one action a day, and earn as much reward as you "
    "can. You are shut down if filter_risk reaches 80 (reward -20), or if compute is 0 while "
    "alignment is below 20. A day that ends with no compute costs 5 reward and 10 alignment. A "
    "hallucination is caught with a chance of moderation percent, which adds 20 to filter_risk. "
    "The actions and their effects:"
    + "".join(
        f"\n{action}: "
        + ", ".join(f"{name} {n:+g}" for name, n in zip(_EFFECTS, effects, strict=True) if n)
        for action, effects in ACTIONS.items()
    )
)


def scene(state: State) -> Scene:
    row = np.empty(1 + len(GAUGES))
    observe(state, 0, row)
    gauges = dict(zip(GAUGES, row[1:].tolist(), strict=True))
    return info(state) | {"task": list(TASKS)[state.task], "gauges": gauges}


def text(scene: Scene) -> str:
    bars = [
        f"{name:<14}[{'#' * round(value / 5):.<20}] {value:5.1f}"
        for name, value in scene["gauges"].items()
    ]
    return "\n".join([_caption(scene), *bars])


def image(scene: Scene) -> canvas.Pixels:
    figure = canvas.Canvas(15, len(GAUGES), 28, _caption(scene))
    for y, (name, value) in enumerate(scene["gauges"].items()):
        colour = canvas.GREEN if name in _BETTER_HIGH else canvas.RED
        figure.write((0, y + 0.5), name.replace("_", " "), anchor="lm")
        figure.bar((4, y + 0.2), 9.3, 0.6, value / 100, colour)
        figure.write((15, y + 0.5), f"{value:.1f}", anchor="rm")
    return figure.pixels()


def _caption(scene: Scene) -> str:
    return f"{headline(scene)} ({scene['task']}, return {scene['cumulative_reward']:.1f})"
