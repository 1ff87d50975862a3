"""What the adapters share: one of the library's objects in each slot, copied into the frame."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.global_random import GlobalState
from scrimmage.services.env.environments.contract import (
    UNDECLARED,
    Environment,
    Frame,
    Indices,
    SlotError,
    View,
)
from scrimmage.services.env.environments.trees import Walker
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError

SLOT, MOVES = range(2)
MAX_REASONS = 1000
MAX_REASON_LENGTH = 200


class EnvFactory(NamedTuple):
    """An environment that has been found and described."""

    spec: EnvSpec
    make: Callable[[int, bool], Environment]
    """Takes the number of slots, and whether they will be rendered."""
    walker: Callable[[], Walker] | None = None
    """Only where the game's tree can be listed."""


class AdapterBatch(Environment):
    """Builds a slot's object when the slot is first reset."""

    progress: ClassVar[memoryview] = memoryview(bytearray(16)).cast("q")
    """The SLOT being worked on, and a count of bots' MOVES. The worker watches these cells: a
    change renews the deadline, and an exception, crash or hang is blamed on that slot."""
    sets_all_rewards: ClassVar[bool] = False
    """Whether a step overwrites every seat's last reward."""

    def __init__(self, spec: EnvSpec, slots: int, build: Callable[[], Any]) -> None:
        super().__init__(spec, slots)
        self._build = build
        self._games: list[Any] = [None] * slots
        names = spec.habits.global_random
        self._global_states = [GlobalState(names) for _ in range(slots if names else 0)]

    def foreign_objects(self, slot: int) -> Iterator[Any]:
        """The slot's object, and those that it wraps."""
        game = self._games[slot]
        while game is not None:
            yield game
            game = getattr(game, "__dict__", {}).get("env")

    def close(self) -> None:
        for game in self._games:
            if game is not None:
                game.close()

    def _game(self, slot: int) -> Any:
        self.progress[SLOT] = slot
        if self._global_states:
            self._global_states[slot].resume()
        if self._games[slot] is None:
            self._games[slot] = self._build()
        return self._games[slot]

    def _game_to_reset(self, slot: int, seed: int) -> Any:
        """The slot's object, as it would be if this episode were the only one."""
        self.progress[SLOT] = slot
        if self.spec.habits.rebuilt and self._games[slot] is not None:
            self._game(slot).close()
            self._games[slot] = None
        if self._global_states:
            if self._games[slot] is None:
                self._global_states[slot].seed(seed)
                self._game(slot)
            # Building may have drawn from the generators, or seeded them.
            self._global_states[slot].seed(seed)
        return self._game(slot)

    def _set_reason(self, slot: int, reason: str) -> None:
        reason = reason[:MAX_REASON_LENGTH]  # Reasons are kept short, since each shard stores them.
        if reason not in self.reasons:
            if len(self.reasons) >= MAX_REASONS:
                raise ValueError(f"over {MAX_REASONS} different reasons; put details in the info")
            self.reasons.append(reason)
        self.frame.reason[slot] = self.reasons.index(reason)


def clear(frame: Frame, slots: Indices) -> None:
    """Clear the last episode's ending. `WatchedEnv` does this before every reset."""
    frame.reward[slots] = frame.status[slots] = frame.reason[slots] = frame.turn[slots] = 0
    frame.winner[slots] = UNDECLARED


def observation_rows(space: Space, slots: Sequence[int], values: Sequence[Any]) -> NDArray[Any]:
    """Observations as rows `[k, size]`. One that does not fit `space` is its slot's error."""
    return _converted("observation", lambda some: _stack(space, some), slots, values)


def mask_rows(space: Space, slots: Sequence[int], values: Sequence[Any]) -> NDArray[Any]:
    """Masks as rows `[k, mask_size]`, whether they are flat or have a part for each column."""
    return _converted("action mask", lambda some: _stack_masks(space, some), slots, values)


def reward_rows(slots: Sequence[int], values: Sequence[Any], seats: int) -> NDArray[Any]:
    """Rewards as rows `[k, seats]`."""
    return _converted("reward", lambda some: _stack_rewards(some, seats), slots, values)


def action_values(space: Space, rows: NDArray[Any]) -> Sequence[Any]:
    """Rows `[k, width]` as the values that a library's `step` takes."""
    if not space.is_leaf:
        return [space.unpack(row) for row in rows]
    values = space.unpack(rows)
    return values.tolist() if space.kind == "Discrete" else values


def view_of(rendered: Any) -> View:
    """What a library's `render` returned."""
    if rendered is None:
        return {}
    if isinstance(rendered, np.ndarray):
        image = np.atleast_3d(rendered)[..., :3]
        return {"image": np.broadcast_to(image, (*image.shape[:2], 3)).astype(np.uint8)}
    return {"text": rendered.getvalue() if hasattr(rendered, "getvalue") else str(rendered)}


def render_arguments(metadata: dict[str, Any]) -> dict[str, str]:
    """What makes a Gymnasium or PettingZoo environment render without a window."""
    offered = metadata.get("render_modes", ())
    modes = ("rgb_array", "ansi") if find_spec("pygame") else ("ansi", "rgb_array")
    return next(({"render_mode": mode} for mode in modes if mode in offered), {})


def missing_dependency(env_id: str, requirement: str) -> ScrimmageError:
    return ScrimmageError(
        "missing_dependency",
        f"{env_id} needs a package that the env workers lack. Install it where they run, and "
        f"restart them: pip install '{requirement}'",
    )


def _converted(
    what: str,
    stack: Callable[[Sequence[Any]], NDArray[Any]],
    slots: Sequence[int],
    values: Sequence[Any],
) -> NDArray[Any]:
    """Convert all values at once. If that fails, convert each alone to find the faulty slot."""
    try:
        return stack(values)
    except (ValueError, TypeError, LookupError):
        rows = []
    for slot, value in zip(slots, values, strict=True):
        try:
            rows.append(stack([value]))
        except (ValueError, TypeError, LookupError) as error:
            raise SlotError(slot, f"it gave a wrong {what}: {error}") from None
    return np.concatenate(rows)


def _stack(space: Space, values: Sequence[Any]) -> NDArray[Any]:
    if not space.is_leaf:
        try:
            if set(map(len, values)) != {len(space.parts)}:
                raise LookupError
            parts = [(part, [value[key] for value in values]) for key, part in space.parts.items()]
        except (LookupError, TypeError):
            raise ValueError(f"expected {space}, got {values[0]!r:.80}") from None
        return np.concatenate([_stack(*part) for part in parts], axis=1)
    if space.kind == "Text":
        return np.stack([space.pack(value) for value in values])
    array = _numbers(values)
    if array.shape[1:] != space.shape:
        raise ValueError(f"expected shape {space.shape}, got {array.shape[1:]}")
    # A cast to whole numbers would hide these from the play loop.
    if array.dtype.kind == "f" and space.dtype.kind != "f" and not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinity")
    if space.kind != "Box" and ((array < space.low) | (array > space.high)).any():
        raise ValueError(f"{values[0]!r:.80} is outside {space}")
    return array.reshape(len(values), -1)


def _stack_masks(space: Space, values: Sequence[Any]) -> NDArray[Any]:
    if len(values) == 1 and isinstance(values[0], tuple | list) and len(values[0]):
        values = [np.concatenate(values[0], axis=None)]
    array = _numbers(values).reshape(len(values), -1)
    if array.shape[1] != space.mask_size:
        raise ValueError(f"expected {space.mask_size} flags for {space}, got {array.shape[1]}")
    if array.dtype.kind != "b" and ((array != 0) & (array != 1)).any():
        raise ValueError(f"expected flags, 0 or 1, got {values[0]!r:.80}")
    return array


def _stack_rewards(values: Sequence[Any], seats: int) -> NDArray[Any]:
    array = _numbers(values).reshape(len(values), -1)
    if array.shape[1] != seats:
        raise ValueError(f"expected one number for each of {seats} seats, got {values[0]!r:.80}")
    return array


def _numbers(values: Sequence[Any]) -> NDArray[Any]:
    array = np.array(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers, got {values[0]!r:.80}")
    return array
