"""What the Gymnasium and Stable-Baselines3 faces of a session have in common."""

from typing import Any

import numpy as np
from gymnasium import Space as GymSpace
from numpy.typing import NDArray

from scrimmage.live.sessions import Position, Session
from scrimmage.shared.errors import ScrimmageError
from scrimmage.shared.gym_spaces import to_gymnasium
from scrimmage.shared.spaces import Space

RENDERED = {"ansi": "text", "rgb_array": "image"}
"""The part of a view that each render mode shows."""
METADATA: dict[str, Any] = {"render_modes": list(RENDERED), "render_fps": 10}
NOT_INFO = {"seq", "observation", "reward", "terminated", "truncated", "info", "final", "slots"}


class Face:
    """A session, its spaces for one environment, and its last position."""

    def __init__(self, session: Session, render_mode: str | None) -> None:
        if render_mode not in (None, *RENDERED):
            session.close()
            message = f"render_mode is {' or '.join(map(repr, RENDERED))}, not {render_mode!r}."
            raise ScrimmageError("bad_option", message)
        self.session = session
        self.position: Position | None = None
        self._actions = Space.from_json(session.document["action_space"])
        self.action_space: GymSpace[Any] = to_gymnasium(self._actions)
        self.observation_space = to_gymnasium(
            Space.from_json(session.document["observation_space"])
        )
        self._lead = (count,) if (count := session.document["num_envs"]) else ()

    def action_masks(self) -> NDArray[np.bool_]:
        """Flat for each environment, as sb3-contrib has them. With no masks, all is allowed."""
        if self.position is None:
            raise ScrimmageError("needs_reset", "There are no masks before the first reset.", 409)
        if (masks := self.position["action_mask"]) is None:
            return np.ones((*self._lead, self._actions.mask_size), np.bool_)
        return masks.reshape(*self._lead, -1).copy()

    def render(self, mode: str | None) -> Any:
        """Text or an image, or with many environments a list of them."""
        if mode is None:
            return None
        view = self.session.state(render=[part := RENDERED[mode]])["view"]
        return [each.get(part) for each in view] if self._lead else view.get(part)


def pick(batch: Any, row: int) -> Any:
    """One environment's value from a batch of them."""
    if isinstance(batch, dict):
        return {key: pick(part, row) for key, part in batch.items()}
    return tuple(pick(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


def conform(space: GymSpace[Any], value: Any) -> Any:
    """An observation with the tuples and numpy scalars that msgpack made lists and numbers of."""
    if isinstance(value, np.ndarray):
        return value
    parts: Any = getattr(space, "spaces", None)
    if isinstance(value, dict):
        return {key: conform(parts[key], part) for key, part in value.items()}
    if isinstance(value, list):
        return tuple(map(conform, parts, value))
    array = np.array(value, space.dtype)
    return array[()] if hasattr(space, "start") else array
