"""The `data` member of a Stable-Baselines3 zip: JSON, with pickles for what JSON cannot hold."""

import base64
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints.pickles import Call, read_pickle, to_array, to_dtype
from scrimmage.services.policy.checkpoints.refusals import Refusal
from scrimmage.shared.spaces import MAX_LEAF_SIZE, Space


class SavedData:
    def __init__(self, text: bytes) -> None:
        self.fields: dict[str, Any] = json.loads(text)

    def get(self, name: str) -> Any:
        value = self.fields.get(name)
        if isinstance(value, dict) and ":serialized:" in value:
            return read_pickle(base64.b64decode(value[":serialized:"]))
        return value

    def space(self, name: str) -> Space:
        """Read from the pickle, because the readable copy beside it abbreviates long bounds."""
        return _space(self.get(name))

    def was_normalized(self) -> bool | None:
        """Whether VecNormalize changed its observations in training, or None if it cannot tell."""
        seen, original = self.get("_last_obs"), self.get("_last_original_obs")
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
        except (ValueError, LookupError, TypeError):  # A wrapper gave something else than arrays.
            return None if off_policy else True
        scalable = [(part, new, old) for part, new, old in arrays if new.dtype.kind == "f"]
        if not scalable:
            return False
        if not off_policy:
            return True
        return True if any(_looks_normalized(*part) for part in scalable) else None


def _looks_normalized(space: Space, seen: NDArray[Any], original: NDArray[Any]) -> bool:
    """Off-policy algorithms save both `[envs, ...]` arrays, with VecNormalize or without.

    With it they are one observation after and before scaling. Without it they are two successive
    observations, so they have one dtype and shape, and keep to the same bounds.
    """
    if seen.shape != original.shape or seen.dtype != original.dtype:
        return True
    if seen.shape[1:] != space.shape:
        return False
    margin = 1e-3 * (space.high.astype(np.float64) - space.low)
    inside = [(space.low - margin <= x) & (x <= space.high + margin) for x in (seen, original)]
    return bool(inside[1].all() and not inside[0].all())


def _space(saved: Any, nested: bool = False) -> Space:
    if not isinstance(saved, Call) or not isinstance(saved.state, dict):
        raise ValueError("it has no saved spaces")
    kind, state = saved.path.rpartition(".")[2], saved.state
    if kind == "Box":
        dtype = to_dtype(state["dtype"])
        return Space(
            "Box", to_array(state["low"]).astype(dtype), to_array(state["high"]).astype(dtype)
        )
    if kind == "Discrete":
        return Space.discrete(int(to_array(state["n"])))
    if kind == "MultiDiscrete":
        return Space.multi_discrete(to_array(state["nvec"]))
    if kind == "MultiBinary":
        shape = [int(to_array(n)) for n in state.get("_shape") or state["shape"]]
        if np.prod(shape, dtype=float) <= MAX_LEAF_SIZE:
            return Space.multi_binary(shape)
    if kind == "Dict" and not nested:
        return Space.dict_of({key: _space(part, True) for key, part in state["spaces"].items()})
    raise Refusal(f"This checkpoint has a space of type {saved.path}. Export it to ONNX.")
