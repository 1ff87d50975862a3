"""What the Gymnasium and Stable-Baselines3 adapters of a session have in common."""

from typing import Any, Literal

import numpy as np
from gymnasium import Space as GymSpace
from numpy.typing import NDArray

from scrimmage.client.live.sessions import Session
from scrimmage.shared.contracts.environments.gym_spaces import to_gymnasium
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.live_steps import TimeStep

RENDERED = {"ansi": "text", "rgb_array": "image"}
"""The part of a view that each render mode shows."""
METADATA: dict[str, Any] = {"render_modes": list(RENDERED), "render_fps": 10}
NOT_INFO = {
    "seq",
    "kind",
    "observation",
    "reward",
    "terminated",
    "truncated",
    "info",
    "final",
    "slots",
}
OnIllegal = Literal["raise", "random"]


class SessionAdapter:
    """A session, its spaces for one environment, and its last time step."""

    def __init__(self, session: Session, render_mode: str | None, on_illegal: OnIllegal) -> None:
        for name, value, known in [
            ("render_mode", render_mode, (None, *RENDERED)),
            ("on_illegal", on_illegal, ("raise", "random")),
        ]:
            if value not in known:
                session.close()
                message = f"{name} is {' or '.join(map(repr, known))}, not {value!r}."
                raise ScrimmageError("bad_option", message)
        self._actions = Space.from_json(session.document.action_space)
        observations = Space.from_json(session.document.observation_space)
        has_text = self._actions.has_text or observations.has_text
        if has_text and session.document.num_envs and session.document.seats > 1:
            # Gymnasium would batch the texts by seat, and a session lists them by environment.
            session.close()
            message = "A team's text cannot be vectorised. Use `client.make` or `client.session`."
            raise ScrimmageError("unsupported_space", message)
        self.session = session.close_when_dropped()
        self.time_step: TimeStep | None = None
        masked = session.document.masked and self._actions.is_leaf
        self._redraws = masked and on_illegal == "random"
        self.action_space: GymSpace[Any] = to_gymnasium(self._actions)
        self.observation_space = to_gymnasium(observations)
        count = session.document.num_envs
        self._env_axes = (count,) if count else ()

    def step(self, action: Any) -> TimeStep:
        if self._redraws and self.time_step:
            action = self._redraw_masked(action, self.time_step)
        self.time_step = self.session.step(action)
        return self.time_step

    def action_masks(self) -> NDArray[np.bool_]:
        """Flat for each environment, as sb3-contrib has them. No mask means that all is legal."""
        if self.time_step is None:
            raise ScrimmageError("needs_reset", "There are no masks before the first reset.", 409)
        if (masks := self.time_step.action_mask) is None:
            return np.ones((*self._env_axes, self._actions.mask_size), np.bool_)
        return masks.reshape(*self._env_axes, -1).copy()

    def render(self, mode: str | None) -> Any:
        """Text or an image, or with many environments a list of them."""
        if mode is None:
            return None
        part = RENDERED[mode]
        view = self.session.state(render=[part])["view"]
        return [each.get(part) for each in view] if self._env_axes else view.get(part)

    def _redraw_masked(self, action: Any, time_step: TimeStep) -> Any:
        """`action`, with each masked choice drawn anew. Any other fault is left to be refused."""
        space = self._actions
        try:
            given = np.asarray(action)
        except ValueError:
            return action
        if given.dtype.kind not in "iuf" or given.shape != self._env_axes + space.shape:
            return action
        rows = given.reshape(-1, space.size).copy()
        masks = np.split(self.action_masks().reshape(len(rows), -1), space.choices.cumsum()[:-1], 1)
        # The seed comes from the time step alone, so that a seeded episode and its forks repeat.
        random = np.random.default_rng(np.append(time_step.seed, time_step.length))
        for column, low, mask in zip(rows.T, space.low.ravel(), masks, strict=True):
            chosen = column[:, None] == low + np.arange(mask.shape[1])
            masked = (chosen & ~mask).any(axis=1) & mask.any(axis=1)
            column[masked] = low + (random.random(mask.shape) + mask)[masked].argmax(axis=1)
        return rows.reshape(given.shape)


def pick(batch: Any, row: int) -> Any:
    """One environment's value from a batch of them."""
    if isinstance(batch, dict):
        return {key: pick(part, row) for key, part in batch.items()}
    return tuple(pick(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


def conform(space: GymSpace[Any], value: Any) -> Any:
    """Restore an observation's tuples and numpy scalars, which arrive as lists and numbers.

    Keys that `space` lacks are left out.
    """
    if isinstance(value, np.ndarray | str):
        return value
    parts: Any = getattr(space, "spaces", None)
    if isinstance(value, dict):
        return {key: conform(parts[key], part) for key, part in value.items() if key in parts}
    if isinstance(value, list):
        return tuple(map(conform, parts, value))
    array = np.array(value, space.dtype)
    return array[()] if hasattr(space, "start") else array
