"""A moment of an episode as people see it, in plain JSON of a bounded size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import texts
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.requests.replays import Look
from scrimmage.shared.reports.images import png
from scrimmage.shared.reports.plain_text import printable

MAX_TEXT = 20_000
MAX_NUMBERS = 48
"""How much of an observation is shown where an environment cannot render."""


def picture(env: Environment, slot: int, look: Look) -> dict[str, Any]:
    """Any of `state`, `text` and `image` (a PNG, in base64), and at least one of the last two.

    A `plain` look leaves out the image where there is text.
    """
    view = env.render(slot) if look == "image" else env.outline(slot)
    shown: dict[str, Any] = {"state": view["state"]} if "state" in view else {}
    if "image" in view and (look == "image" or "text" not in view):
        shown["image"] = png(view["image"])
    if "text" in view or "image" not in shown:
        note = f"{view['note']}\n\n" if "note" in view else ""
        text = view["text"] if "text" in view else note + observations_as_text(env, slot)
        left_out = len(text) - MAX_TEXT
        ending = f"\n({left_out:,} more characters are not shown.)" if left_out > 0 else ""
        shown["text"] = text[:MAX_TEXT] + ending
    return shown


def action_json(spec: EnvSpec, seat: int, row: NDArray[Any]) -> dict[str, Any]:
    """A seat's action, with its name where the environment has names."""
    side = spec.seat_sides[seat]
    space = spec.sides[side].action_space
    name = None
    if spec.action_names and len(spec.action_names) == space.mask_size:
        firsts = np.cumsum(space.choices) - space.choices
        indices = firsts + (row[: space.size] - space.bounds[0]).astype(np.int64)
        name = ", ".join(spec.action_names[index] for index in indices)
    if space.kind == "Text":
        name = texts.decoded(row[: space.size])
    return {"seat": seat, "side": side, "action": wire.jsonable(space.unpack(row)), "name": name}


def observations_as_text(env: Environment, slot: int) -> str:
    spec = env.spec
    acting = env.frame.acting[slot]
    lines = []
    for seat in np.flatnonzero(acting) if acting.any() else range(len(acting)):
        side = spec.sides[spec.seat_sides[seat]]
        space = side.observation_space
        row = env.frame.observation[slot, seat]
        # A terminal obeys the colour codes in a picture's text, which an observation's are not.
        lines += [f"{side.name} sees", *map(printable, texts_in(space, row))]
        if space.without_text:
            numbers = space.numbers_in(row)
            lines.append(np.array2string(numbers, 64, 3, True, threshold=MAX_NUMBERS, edgeitems=12))
    return "\n".join(lines)


def texts_in(space: Space, row: NDArray[Any]) -> list[str]:
    """Each text of an observation, after its key if it has one."""
    return [
        ": ".join([*map(str, keys), texts.decoded(row[columns])])
        for keys, (columns, _) in space.text_parts.items()
    ]
