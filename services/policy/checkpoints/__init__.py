"""Reads every supported kind of checkpoint into one kind of file, running nothing that it holds."""

import io
from dataclasses import replace
from typing import Any, BinaryIO, get_args

import numpy as np

from scrimmage.services.policy.checkpoints.archives import SIGNATURE, Archive
from scrimmage.services.policy.checkpoints.errors import CheckpointError, needs_code
from scrimmage.services.policy.checkpoints.loaded import loaded_info
from scrimmage.services.policy.checkpoints.sb3 import read_sb3
from scrimmage.services.policy.checkpoints.sb3_data import MAX_JSON_BYTES, SavedData
from scrimmage.services.policy.checkpoints.state_dicts import needs_statistics, read_state_dict
from scrimmage.services.policy.checkpoints.statistics_choice import with_statistics
from scrimmage.services.policy.checkpoints.tensors import StateDict, read_safetensors, read_torch
from scrimmage.shared.contracts.environments.wrappers import other_wrappers
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.networks import Activation, Input
from scrimmage.shared.contracts.policies.records import PolicyInfo, ReadOptions
from scrimmage.shared.networks.description import (
    METADATA_KEY,
    NetworkFile,
    check_network_size,
)
from scrimmage.shared.networks.fit import describe_actions, describe_observations
from scrimmage.shared.networks.shapes import trace
from scrimmage.shared.networks.tensor_files import read_metadata
from scrimmage.shared.run_folders.other_formats import format_of_head, format_of_zip

FORMATS = (
    "Scrimmage reads Stable-Baselines3 zips, state_dict and safetensors MLPs, ONNX models and its "
    "own policy files. A loader plays any other checkpoint: see docs/loaders.md."
)
_MALFORMED = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError,
    NotImplementedError,
)  # fmt: skip


def read_checkpoint(
    source: BinaryIO, options: ReadOptions, normalization: bytes | None
) -> tuple[PolicyInfo, NetworkFile]:
    """What a checkpoint is, and the file to store. `normalization` is a saved VecNormalize."""
    try:
        file, was_normalized = _read(source, options)
        if file.description.loader:  # A policy that was exported.
            return loaded_info(file), file
        file = _with_wrappers(file, options)
        file = with_statistics(file, was_normalized, options, normalization)
        return _checked_info(file), file
    except MemoryError:
        message = "Reading this checkpoint takes more memory than the policy service has."
        raise ScrimmageError("too_large", message, 413) from None
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise CheckpointError(
            f"This checkpoint is damaged or cut off: {cause:.300}. {FORMATS}"
        ) from None


def _read(source: BinaryIO, options: ReadOptions) -> tuple[NetworkFile, bool | None]:
    """The network, and whether it was trained on normalised observations, if the file tells."""
    # Without its size, reading all of a buffered file would copy it.
    head = source.read(60)
    size = source.seek(0, io.SEEK_END)
    source.seek(0)
    if head[8:9] == b"{" and not any(head[4:8]):
        if METADATA_KEY in read_metadata(data := source.read(size)):
            return _read_own(data), None
        return _read_tensors(read_safetensors(data), options)
    if head.startswith(SIGNATURE):
        return _read_zip(source, options)
    if head.startswith(b"\x80"):
        return _read_tensors(read_torch(source), options)
    if head.startswith(b"\x08"):
        from scrimmage.services.policy.checkpoints.graphs import read_graph

        return read_graph(source, options), None
    if other := format_of_head(head):
        raise other.refusal()
    if b"git-lfs" in head:
        raise CheckpointError(
            "This file is a Git LFS pointer, and not the checkpoint itself. Fetch that with "
            "`git lfs pull`."
        )
    found = f"it starts with {head[:24]!r}" if head else "it is empty"
    raise CheckpointError(f"This file is no checkpoint: {found}. {FORMATS}")


def _read_zip(source: BinaryIO, options: ReadOptions) -> tuple[NetworkFile, bool | None]:
    archive = Archive(source)
    if len(folders := archive.folders_with("policy.pth")) == 1:
        saved = SavedData(archive.read(f"{folders[0]}data", MAX_JSON_BYTES))
        with archive.unpacked(f"{folders[0]}policy.pth") as weights:
            tensors = read_torch(weights).tensors
        return read_sb3(saved, tensors), saved.was_normalized(options.normalized)
    if archive.folders_with("archive_format") or archive.folders_with("serialized_state_dict.pt"):
        raise needs_code("is a torch.export program (.pt2)", example_loaders.TORCH_EXPORT)
    if archive.folders_with("data.pkl"):
        return _read_tensors(read_torch(source), options)
    if other := format_of_zip(archive.names):
        raise other.refusal()
    listed = ", ".join(archive.names[:6]) or "nothing"
    if folders or any(name.endswith((".zip", ".pt", ".pth", ".onnx")) for name in archive.names):
        raise CheckpointError(
            f"This zip is a folder of files ({listed}), and not one checkpoint. Unzip it, and "
            "give the checkpoint inside."
        )
    if archive.folders_with("parameter_list"):
        raise CheckpointError(
            "This zip is from Stable-Baselines 2 (TensorFlow). Export it to ONNX."
        )
    raise CheckpointError(
        f"This zip is no checkpoint: it holds {listed}, and no policy.pth. {FORMATS}"
    )


def _read_tensors(saved: StateDict, options: ReadOptions) -> tuple[NetworkFile, bool | None]:
    return read_state_dict(saved, options), needs_statistics(saved.tensors) or None


def _read_own(data: bytes) -> NetworkFile:
    file = NetworkFile.from_bytes(data)
    if file.description.graph:
        from scrimmage.services.policy.checkpoints.graphs import check_stored_graph

        check_stored_graph(file)
    return file


def _with_wrappers(file: NetworkFile, options: ReadOptions) -> NetworkFile:
    network = file.description
    frames = options.frame_stack or network.frame_stack
    if network.frame_stack not in (1, frames):
        raise CheckpointError(
            f"This policy file stacks {network.frame_stack} frames, and not {frames}."
        )
    trained = options.trained_wrap or network.wrap
    wrap = options.wrap or trained
    squash = network.squash
    if squash is None and network.action_space is None:
        squash = options.squash
    changes: dict[str, Any] = {"frame_stack": frames, "wrap": wrap, "squash": squash}
    if network.action_space is None:
        changes["first_action"] = options.first_action or network.first_action
    if "head" in network.unanswered and options.head:
        changes["output"] = options.head
    # Only a policy file can have such a question, if it was exported before it was answered.
    answered = ("head" if options.head else None, "squash" if options.squash else None)
    changes["unanswered"] = tuple(name for name in network.unanswered if name not in answered)
    changes["env_args"] = network.env_args | options.trained_env_args
    if network.frame_stack != frames:
        changes["inputs"] = tuple(_stacked(given, frames) for given in network.inputs)
    network = network.model_copy(update=changes)
    for given in network.inputs:
        if network.frames(given) > 1 and (
            given.choices or not given.shape or given.shape[given.stack_axis] % frames
        ):
            raise CheckpointError(
                f"This checkpoint takes observations of shape {given.shape}, which cannot be "
                f"{frames} stacked frames. Check `frame_stack={frames}`."
            )
    step = options.step if file.origin.step is None else file.origin.step
    notes = file.origin.notes
    if trained and wrap != trained:
        notes += (other_wrappers(trained, wrap),)
    found = {"step": step, "notes": notes, "env": options.trained_env or file.origin.env}
    found["wrap"] = options.trained_wrap or file.origin.wrap
    origin = file.origin.model_copy(update=found)
    return replace(file, description=network, origin=origin)


def _stacked(given: Input, frames: int) -> Input:
    """VecFrameStack finds the channels in one frame: four of (7, 7, 3) stay channels-last."""
    if not given.channels_first or given.layers or len(given.shape) != 3:
        return given
    height, width, channels = given.shape
    last = channels % frames == 0 and channels // frames < min(height, width)
    first = height % frames == 0 and height != width
    return given.model_copy(update={"channels_first": False}) if last and not first else given


def _checked_info(file: NetworkFile) -> PolicyInfo:
    network = file.description
    origin = file.origin
    check_network_size(sum(tensor.nbytes for tensor in file.tensors.values()))
    _check_numbers(file)
    traced = trace(network, file.tensors)
    check_network_size(4 * traced.widest + network.state_bytes)
    if not network.graph and (traced.outputs, traced.memory) != (network.outputs, network.memory):
        raise ValueError(f"its layers give {traced.outputs} outputs, and not {network.outputs}")
    activations = [op for op in traced.layers if op in (*get_args(Activation), "prelu")]
    normalized = any(given.normalization for given in network.inputs)
    return PolicyInfo(
        id=file.id,
        algorithm=origin.algorithm,
        step=origin.step,
        state_bytes=network.state_bytes,
        can_sample=network.output not in ("values", "actions"),
        wrap=network.wrap,
        trained_env=origin.env,
        trained_wrap=origin.wrap,
        frame_stack=network.frame_stack,
        layers=("ONNX graph",) if network.graph else tuple(traced.layers),
        activation=activations[-1] if activations else None,
        parameters=sum(t.size for t in file.tensors.values() if t.dtype == np.float32),
        observations=describe_observations(network),
        observation_space=origin.observation_space,
        actions=describe_actions(network),
        normalization=("shared" if origin.shared_statistics else "own") if normalized else None,
        notes=origin.notes,
        network=network,
    )


def _check_numbers(file: NetworkFile) -> None:
    for name, tensor in file.tensors.items():
        if tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
            raise CheckpointError(
                f"This checkpoint has NaN or infinite weights ({name}, of shape {tensor.shape}): "
                "its training diverged. Use an earlier checkpoint."
            )
    for given in file.description.inputs:
        if given.channels_first and len(given.shape) != 3:
            raise ValueError(f"an image cannot have shape {given.shape}")
        if given.choices and given.shape != (sum(given.choices),):
            raise ValueError(f"one-hot {given.choices} cannot have shape {given.shape}")
        if given.normalization:
            mean, std = (file.tensors[f"{given.normalization.name}.{r}"] for r in ("mean", "std"))
            fitting = (given.shape, file.description.frame_shape(given))
            if mean.shape != std.shape or mean.shape not in fitting or not std.all():
                raise ValueError("its observation statistics do not fit its inputs")
