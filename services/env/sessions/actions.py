"""From what a client sent to rows of legal actions, or to the reason why they are none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.spaces import Space

MAX_LISTED = 40


class Refusal(ScrimmageError):
    """The request was wrong, and nothing has changed."""


def action_rows(space: Space, action: Any, axes: tuple[int, ...]) -> NDArray[np.float64]:
    """`[*axes, size]`, where `axes` count the environments and seats that `action` must cover."""
    try:
        return _rows(space, action, axes)
    except (ValueError, TypeError, LookupError, OverflowError):
        each = f", with first axes {list(axes)} for environments and seats" if axes else ""
        message = f"The action must be a value of {space}{each}, but is {action!r:.200}."
        raise Refusal("bad_action", message, 422) from None


def illegal_action(
    space: Space, action: NDArray[np.float64], mask: NDArray[np.bool_], where: str
) -> Refusal:
    shown = ", ".join(f"{value:g}" for value in action[:MAX_LISTED].tolist())
    cure = f"It must lie in {space}{', and its mask must allow it' if len(mask) else ''}."
    if space.kind == "Discrete":
        legal = np.flatnonzero(mask[: space.mask_size]) if len(mask) else np.arange(space.mask_size)
        more = " and more" if len(legal) > MAX_LISTED else ""
        cure = f"The legal ones are {(legal[:MAX_LISTED] + space.low).tolist()}{more}."
    return Refusal("illegal_action", f"The action {shown} is illegal{where}. {cure}", 422)


def _rows(space: Space, value: Any, axes: tuple[int, ...]) -> NDArray[np.float64]:
    if not space.is_leaf:
        if len(value) != len(space.parts):
            raise LookupError
        parts = [_rows(part, value[key], axes) for key, part in space.parts.items()]
        return np.concatenate(parts, axis=-1)
    array = np.asarray(value)
    takes_flags = space.kind == "MultiBinary" or space.dtype.kind == "b"
    if array.shape != axes + space.shape or array.dtype.kind not in "iuf" + "b" * takes_flags:
        raise ValueError
    if space.kind == "Box":
        with np.errstate(all="ignore"):
            held = array.astype(space.dtype)
        if not (np.isfinite(held) if held.dtype.kind == "f" else held == array).all():
            raise ValueError
    return array.astype(np.float64, order="C").reshape(*axes, space.size)
