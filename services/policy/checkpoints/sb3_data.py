"""The `data` member of a Stable-Baselines3 zip: JSON, with pickles for what JSON cannot hold."""

import base64
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.services.policy.checkpoints.pickles import (
    InertObject,
    read_common_pickle,
    read_pickle,
    to_array,
    to_dtype,
)
from scrimmage.shared.contracts.environments.spaces import MAX_LEAF_SIZE, Space

MAX_JSON_BYTES = 2**26
"""Enough for the last observations of a thousand Atari games."""
_ONE_STEP = 0.1
"""If every number of an observation changed by less than this share, it was not scaled."""
_ROWS_FOR_A_LINE = 4


class SavedData:
    def __init__(self, text: bytes) -> None:
        self.fields: dict[str, Any] = json.loads(text)

    def get(self, name: str) -> Any:
        value = self.fields.get(name)
        if isinstance(value, dict) and ":serialized:" in value:
            read = read_common_pickle if name.endswith("_space") else read_pickle
            value = read(base64.b64decode(value[":serialized:"]))
        # ARS, for one, counts its steps in a numpy integer.
        scalar = isinstance(value, InertObject) and value.path.endswith("multiarray.scalar")
        return to_array(value).item() if scalar else value

    def space(self, name: str) -> Space:
        """A saved space, from its pickle. The readable copy beside that abbreviates long bounds."""
        return _space(self.get(name))

    def was_normalized(self, stated: bool | None = None) -> bool | None:
        """Whether VecNormalize changed its observations in training, or None if it cannot tell.

        `stated` is what the files beside it say.
        """
        seen = self.get("_last_obs")
        original = self.get("_last_original_obs")
        off_policy = "buffer_size" in self.fields
        if original is None:
            return None if seen is None or off_policy else False
        if seen is None:
            return None if off_policy else True
        space = self.space("observation_space")
        try:
            if space.kind == "Dict":
                parts = [(part, seen[key], original[key]) for key, part in space.parts.items()]
            else:
                parts = [(space, seen, original)]
            arrays = [(part, to_array(new), to_array(old)) for part, new, old in parts]
        except (ValueError, LookupError, TypeError):  # A wrapper gave something other than arrays.
            return None if off_policy else True
        changed = [
            (part, new, old)
            for part, new, old in arrays
            if new.dtype.kind == "f" and not np.array_equal(new, old)
        ]
        verdicts = {_looks_normalized(*part, off_policy) for part in changed}
        if not off_policy and None in verdicts:
            # It was under VecNormalize, and only `norm_obs=False` would have left it alone.
            return True in verdicts or stated is not False
        return True if True in verdicts else None if None in verdicts else False


def _looks_normalized(
    space: Space, seen: NDArray[Any], original: NDArray[Any], off_policy: bool
) -> bool | None:
    """Whether the saved observations show VecNormalize, or None if they do not tell.

    Off-policy algorithms save both `[envs, ...]` arrays, with VecNormalize or without.

    With it they are one observation after and before scaling. Without it they are two successive
    observations, so `seen` has whatever marks a raw one: its dtype, its bounds, its angles. An
    on-policy algorithm's `original` is from the first reset, so only those marks tell.
    """
    if seen.shape != original.shape:
        return True if off_policy else None
    if seen.dtype != original.dtype:
        return True
    if seen.shape[1:] != space.shape:
        return None
    seen, original = (x.reshape(len(x), -1).astype(np.float64) for x in (seen, original))
    low, high = space.bounds
    margin = 1e-3 * (high - low)
    inside = [((low - margin <= x) & (x <= high + margin)).all() for x in (seen, original)]
    if inside[1] and not inside[0]:
        return True
    unit = (low == -1) & (high == 1)
    if (angles := unit[:-1] & unit[1:] & _on_circle(original) & (original[:, 1:] % 1 != 0)).any():
        return not _on_circle(seen)[angles].all()
    if not off_policy:
        return None
    kept_a_value = ((seen == original) & (original != 0)).any()
    barely_moved = (np.abs(seen - original) <= _ONE_STEP * np.abs(original)).all()
    if kept_a_value or (barely_moved and original.size > 1):
        return False
    return _is_one_scaling(seen, original) if len(original) >= _ROWS_FOR_A_LINE else None


def _on_circle(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each two neighbouring columns could be a cosine and a sine."""
    return np.abs(np.hypot(rows[:, :-1], rows[:, 1:]) - 1) < 1e-6


def _is_one_scaling(seen: NDArray[np.float64], original: NDArray[np.float64]) -> bool | None:
    """True if, in every column that varies, all environments' values lie on one line."""
    varies = np.diff(np.sort(original, axis=0), axis=0).all(axis=0)
    new, old = ((x - x.mean(0))[:, varies] for x in (seen, original))
    slopes = (new * old).sum(0) / (old * old).sum(0)
    straight = np.abs(new - slopes * old) <= 1e-4 * np.abs(new).max(0)
    # A slope of one shows no scaling: every environment merely moved equally far.
    return True if straight.all() and (np.abs(slopes - 1) > 0.01).any() else None


def _space(saved: Any, nested: bool = False) -> Space:
    if not isinstance(saved, InertObject) or not isinstance(saved.state, dict):
        raise ValueError("it has no saved spaces")
    kind = saved.path.rpartition(".")[2]
    state = saved.state
    if kind == "Box":
        dtype = to_dtype(state["dtype"])
        low = to_array(state["low"]).astype(dtype)
        high = to_array(state["high"]).astype(dtype)
        if np.isnan(low).any() or np.isnan(high).any():
            raise ValueError("a bound of its spaces is NaN")
        return Space("Box", low, high)
    if kind == "Discrete":
        return Space.discrete(int(to_array(state["n"])), int(to_array(state.get("start", 0))))
    if kind == "MultiDiscrete":
        return Space.multi_discrete(to_array(state["nvec"]), to_array(state.get("start", 0)))
    if kind == "MultiBinary":
        shape = [int(to_array(n)) for n in state.get("_shape") or state["shape"]]
        if np.prod(shape, dtype=float) <= MAX_LEAF_SIZE:
            return Space.multi_binary(shape)
    if kind == "Dict" and not nested:
        return Space.dict_of({key: _space(part, True) for key, part in state["spaces"].items()})
    raise CheckpointError(f"This checkpoint has a space of type {saved.path}. Export it to ONNX.")
