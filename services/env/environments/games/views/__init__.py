"""How each game looks: `scene` turns its state into plain JSON, which `text` and `image` draw.

`RULES` and `seat_view` are what a language model is told. Without `seat_view`, it is shown the
observation's numbers by name.
"""

from typing import Any

Scene = dict[str, Any]


def headline(scene: Scene, *sides: str) -> str:
    """One line on how the episode stands."""
    if scene["reason"] is None:
        mover = f", {sides[scene['mover']]} to move" if "mover" in scene else ""
        return f"turn {scene['turn']}{mover}"
    winner = scene["winner"]
    result = "ended" if not sides else "draw" if winner is None else f"{sides[winner]} wins"
    return f"turn {scene['turn']}, {result}: {scene['reason'].replace('_', ' ')}"
