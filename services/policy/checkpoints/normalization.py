"""VecNormalize statistics, read from their pickle's opcodes and joined to a network."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.services.policy.checkpoints.pickles import InertObject, read_pickle, to_array
from scrimmage.shared.contracts.policies.networks import Description, Input, Normalization
from scrimmage.shared.networks.description import NetworkFile

Statistics = tuple[NDArray[np.float64], NDArray[np.float64]]
# These are VecNormalize's defaults, and also what CleanRL applies to a bare `obs_rms`.
_EPSILON = 1e-8
_CLIP = 10.0


def add_statistics(file: NetworkFile, pickled: bytes) -> NetworkFile:
    """`file`, made to scale its observations as the saved VecNormalize did."""
    statistics, clip = _read(pickled)
    network = file.description
    tensors = dict(file.tensors)
    inputs = list(network.inputs)
    keys = [given.key for given in inputs]
    for key, moments in statistics.items():
        if key not in keys and (key is not None or len(inputs) > 1):
            raise CheckpointError(
                f"The VecNormalize statistics are for the observation part {key!r}, and this "
                f"checkpoint takes {keys}. Give the statistics that were saved with it."
            )
        index = keys.index(key) if key in keys else 0
        name = f"input{index}"
        for role, moment in zip(("mean", "std"), moments, strict=True):
            tensors[f"{name}.{role}"] = _arranged(moment, network, inputs[index])
        normalization = Normalization(name=name, clip=clip)
        inputs[index] = inputs[index].model_copy(update={"normalization": normalization})
    description = network.model_copy(update={"inputs": tuple(inputs)})
    return replace(file, description=description, tensors=tensors)


def _read(pickled: bytes) -> tuple[dict[str | None, Statistics], float]:
    try:
        saved = read_pickle(pickled)
        if isinstance(saved, InertObject) and saved.path.endswith(".RunningMeanStd"):
            return {None: _statistics(saved, _EPSILON)}, _CLIP
        if not isinstance(saved, InertObject) or "norm_obs" not in saved.state:
            raise ValueError("it holds something else")
        state = saved.state
        if not to_array(state["norm_obs"]):
            return {}, 0.0
        epsilon = float(to_array(state.get("epsilon", _EPSILON)))
        clip = min(float(to_array(state.get("clip_obs", _CLIP))), float(np.finfo(np.float32).max))
        moments = state["obs_rms"]
        if not isinstance(moments, dict):
            return {None: _statistics(moments, epsilon)}, clip
        keys = state.get("norm_obs_keys") or moments
        return {key: _statistics(moments[key], epsilon) for key in keys}, clip
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CheckpointError(
            f"The statistics file is not one that VecNormalize.save wrote, or is cut off: {error}."
        ) from None


def _statistics(moments: InertObject, epsilon: float) -> Statistics:
    mean, variance = (to_array(moments.state[name]).astype(np.float64) for name in ("mean", "var"))
    with np.errstate(invalid="ignore"):
        return mean, np.sqrt(variance + epsilon)


def _arranged(moment: NDArray[Any], network: Description, given: Input) -> NDArray[Any]:
    """One statistic in the input's layout: for one frame, or for the stack."""
    for shape in (given.shape, network.frame_shape(given)):
        if (
            given.channels_first
            and moment.shape != shape
            and moment.shape == (*shape[1:], shape[0])
        ):
            return np.ascontiguousarray(moment.transpose(2, 0, 1))
        if moment.shape == shape or (len(shape) == 1 and shape == (moment.size,)):
            return moment.reshape(shape)
    frames, rest = divmod(given.size, max(moment.size, 1))
    cure = "Give the statistics that were saved with it"
    if frames > 1 and not rest:
        cure += f", or pass `frame_stack={frames}` if it was trained on stacked frames"
    raise CheckpointError(
        f"The VecNormalize statistics have shape {moment.shape}, and this checkpoint takes "
        f"observations of shape {given.shape}. {cure}."
    )
