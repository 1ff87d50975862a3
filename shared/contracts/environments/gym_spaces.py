"""Conversion between Gymnasium's spaces and ours."""

from typing import Any

import numpy as np
from gymnasium import spaces

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError

_UNSTATED_LENGTH = 512
"""The most characters in a space of strings that states no limit, such as MiniGrid's mission."""


def from_gymnasium(space: spaces.Space[Any]) -> Space:
    match space:
        case spaces.Box():
            return Space.box(space.low, space.high, space.shape, space.dtype)
        case spaces.Discrete():
            return Space.discrete(int(space.n), int(space.start), space.dtype or np.int64)
        case spaces.MultiDiscrete():
            return Space.multi_discrete(space.nvec, space.start, space.nvec.dtype)
        case spaces.MultiBinary():
            return Space.multi_binary(space.shape)
        case spaces.Text():
            charset = "".join(sorted(space.character_set))
            return Space.of_text(int(space.max_length), int(space.min_length), charset)
        case spaces.Space() if space.dtype is not None and space.dtype.kind == "U":
            return Space.of_text(_UNSTATED_LENGTH)
        case spaces.Tuple() if space.spaces:
            return Space.tuple_of([from_gymnasium(part) for part in space.spaces])
        case spaces.Dict() if space.spaces and all(isinstance(key, str) for key in space.spaces):
            return Space.dict_of({key: from_gymnasium(part) for key, part in space.spaces.items()})
    raise ScrimmageError(
        "unsupported_space",
        f"The space {space!r:.200} cannot be played. Wrap the environment so that it uses Box, "
        "Discrete, MultiDiscrete, MultiBinary and Text, alone or in Tuples and Dicts with string "
        "keys.",
    )


def to_gymnasium(space: Space) -> spaces.Space[Any]:
    dtype: Any = space.dtype
    match space.kind:
        case "Box":
            return spaces.Box(space.low, space.high, space.shape, dtype)
        case "Discrete":
            # Older versions of Gymnasium take no dtype here.
            narrow = {} if dtype == np.int64 else {"dtype": dtype}
            return spaces.Discrete(space.mask_size, start=int(space.low), **narrow)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.choices.reshape(space.shape), dtype, start=space.low)
        case "MultiBinary":
            return spaces.MultiBinary(space.size if len(space.shape) == 1 else space.shape)
        case "Text":
            return spaces.Text(space.max_length, min_length=space.min_length, charset=space.charset)
        case "Tuple":
            return spaces.Tuple([to_gymnasium(part) for part in space.parts.values()])
    # Gymnasium sorts a mapping's keys, and keeps the order of pairs.
    return spaces.Dict([(key, to_gymnasium(part)) for key, part in space.parts.items()])
