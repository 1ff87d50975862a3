"""An accumulator's attributes as plain data, so that it outlives the episodes that it counted.

Attributes' names are thereby stored. One that a snapshot lacks keeps its starting value.
"""

import copy
from typing import Any, TypeVar

from scrimmage.shared.contracts.jobs.plans import Plan

Accumulator = TypeVar("Accumulator")


def snapshot(value: Any) -> Any:
    if isinstance(value, tuple):
        return [snapshot(item) for item in value]
    if not hasattr(value, "__dict__"):
        return value
    return {name: snapshot(v) for name, v in vars(value).items() if not isinstance(v, Plan)}


def restored(new: Accumulator, state: Any) -> Accumulator:
    """The accumulator that `state` was saved from. `new` is an empty one of its plan."""
    if isinstance(new, tuple):
        return tuple(map(restored, new, state))  # type: ignore[return-value]
    if not hasattr(new, "__dict__"):
        return state
    whole = copy.copy(new)
    vars(whole).update({n: restored(v, state[n]) for n, v in vars(new).items() if n in state})
    return whole
