"""The tensors of a `torch.save` or safetensors file, read without torch."""

import io
import math
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints.archives import SIGNATURE, Archive
from scrimmage.services.policy.checkpoints.errors import CheckpointError, needs_code
from scrimmage.services.policy.checkpoints.pickles import (
    PERSISTENT,
    InertObject,
    read_common_pickle,
    read_pickle,
    to_array,
)
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.example_loaders import ExampleLoader
from scrimmage.shared.networks.description import Tensors
from scrimmage.shared.networks.tensor_files import DTYPES, read_tensors
from scrimmage.shared.runtime.settings import settings

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_MAX_ENTRIES = 100_000
_MOST_CONTAINERS = 200
_TENSORS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_PARAMETER = "torch._utils._rebuild_parameter"
_NUMBERS = "<a list of numbers>"
_OPTIMISER = "<optimiser>"
_WRAPPER_PREFIX = re.compile(r"((module|_orig_mod)\.)*")
"""What DataParallel and torch.compile put before each name of a state_dict."""
_ARRAYS = ("multiarray._reconstruct", "numeric._frombuffer")
_NO_STORAGE: Callable[[str], bytes] = dict[str, bytes]().__getitem__
_STORAGES = {
    "torch.FloatStorage": "F32", "torch.DoubleStorage": "F64", "torch.HalfStorage": "F16",
    "torch.BFloat16Storage": "BF16", "torch.LongStorage": "I64", "torch.IntStorage": "I32",
    "torch.ShortStorage": "I16", "torch.CharStorage": "I8", "torch.ByteStorage": "U8",
    "torch.BoolStorage": "BOOL",
}  # fmt: skip


class StateDict(NamedTuple):
    tensors: Tensors
    """Every tensor in the file's nested containers, by its dotted path."""
    others: list[str]
    """The paths of the file's other data."""
    code: str
    """The Python expression with which a user's loader would read the state_dict."""
    loader: ExampleLoader


def _loader(code: str, names: Collection[str]) -> ExampleLoader:
    """The loader for the state_dict that `code` reads, whose tensors are called `names`."""
    prefixes = (match[0] for match in map(_WRAPPER_PREFIX.match, names) if match)
    recurrent = any(".weight_hh" in f".{name}" for name in names)
    return example_loaders.state_dict(code, min(prefixes, key=len, default=""), recurrent)


def read_safetensors(data: bytes) -> StateDict:
    """The tensors in natural order of their names, 2 before 10, since the format keeps none."""
    entries = list(read_tensors(data))
    entries.sort(key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(9), entry.name))
    tensors = {name: _numbers(view, kind).reshape(shape) for name, kind, shape, view in entries}
    code = example_loaders.SAFETENSORS_LOAD
    return StateDict(tensors, [], code, _loader(code, tensors))


def read_torch(file: BinaryIO) -> StateDict:
    file.seek(0)
    is_zip = file.read(len(SIGNATURE)) == SIGNATURE
    root, read_storage = _open_zip(file) if is_zip else _open_legacy(file)
    storage = cache(lambda key, kind: _numbers(read_storage(key), kind))
    tensors = {}
    others = {}
    for path, value in _leaves(root):
        if value.path == _PARAMETER:
            value = value.args[0]
        if value.path in _TENSORS:
            tensors[path] = _view(value, storage)
        elif read_storage is _NO_STORAGE:
            tensors[path] = to_array(value)
        else:
            others[path] = value
    objects = [value for value in others.values() if value.path != _NUMBERS]
    if tensors:
        keys, names = _first_state_dict(root)
        code = example_loaders.torch_load(keys, all(each.path == _OPTIMISER for each in objects))
        loader = example_loaders.PICKLE if read_storage is _NO_STORAGE else _loader(code, names)
        return StateDict(tensors, list(others), code, loader)
    if objects and objects[0].path == _OPTIMISER:
        raise CheckpointError(
            "This file holds an optimiser's state and no network. Give the model's own file: for "
            "Stable-Baselines3, the whole zip."
        )
    if objects:
        raise needs_code(
            f"is a whole pickled object ({objects[0].path})", example_loaders.WHOLE_MODULE
        )
    raise CheckpointError(
        "This torch file holds no tensors. Give the file with the model's state_dict."
    )


def _first_state_dict(root: Any) -> tuple[tuple[str | int, ...], list[str]]:
    """The keys that lead to the first dict of several tensors, and the names in that dict."""
    pending: list[tuple[tuple[str | int, ...], Any]] = [((), root)]
    for keys, value in islice(pending, _MOST_CONTAINERS):  # The list grows as it is walked.
        if isinstance(value, dict):
            kinds = [getattr(entry, "path", None) for entry in value.values()]
            if len(kinds) > 1 and all(kind in (*_TENSORS, _PARAMETER) for kind in kinds):
                return keys, [str(name) for name in value]
        if isinstance(value, dict | list | tuple):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*keys, key), entry) for key, entry in islice(entries, _MOST_CONTAINERS)]
    return (), []


def _open_zip(file: BinaryIO) -> tuple[Any, Callable[[str], bytes]]:
    archive = Archive(file)
    folder = archive.folders_with("data.pkl")[0]
    if f"{folder}constants.pkl" in archive.names:
        raise needs_code("is TorchScript, which is a program", example_loaders.TORCHSCRIPT)
    if f"{folder}byteorder" in archive.names and archive.read(f"{folder}byteorder") != b"little":
        raise CheckpointError(
            "This file was saved on a big-endian machine. Save it as safetensors."
        )
    root = read_common_pickle(archive.read(f"{folder}data.pkl"))
    return root, lambda key: archive.read(f"{folder}data/{key}")


def _open_legacy(stream: BinaryIO) -> tuple[Any, Callable[[str], bytes]]:
    """The format before torch 1.6: five pickles, then each storage's length and bytes."""
    length = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    first = read_pickle(stream)
    if isinstance(first, InertObject) and first.path.endswith("VecNormalize"):
        raise CheckpointError(
            "This file holds VecNormalize statistics and no network. Give the model's zip, and "
            "pass this file as `vecnormalize=FILE`."
        )
    # RLlib pickles a state_dict as numpy arrays.
    values = first.values() if isinstance(first, dict) else ()
    if values and all(isinstance(v, InertObject) and v.path.endswith(_ARRAYS) for v in values):
        return first, _NO_STORAGE
    if first != _LEGACY_MAGIC:
        if any(path.endswith(".kernel") for path, _ in _leaves(first)):
            raise needs_code("is a pickle of Flax parameters", example_loaders.FLAX_PICKLE)
        raise needs_code("is a plain pickle", example_loaders.PICKLE)
    read_pickle(stream), read_pickle(stream)  # The format's version, and the sizes of C types.
    persistent: list[InertObject] = []
    root = read_pickle(stream, persistent)
    kinds = {call.args[2]: call.args[1] for call in persistent if call.args[0] == "storage"}
    storages = {}
    for key in read_pickle(stream):
        count = int.from_bytes(stream.read(8), "little")
        size = count * np.dtype(DTYPES[_STORAGES[kinds[key].path]]).itemsize
        storages[key] = stream.read(min(size, length))  # Reading a file sets aside all of `size`.
    return root, storages.__getitem__


def _leaves(root: Any) -> Iterator[tuple[str, InertObject]]:
    pending = [("", root, 0)]
    budget = _MAX_ENTRIES
    while pending:
        path, value, depth = pending.pop()
        if isinstance(value, InertObject):
            yield path, value
        elif isinstance(value, dict) and "param_groups" in value:
            yield path, InertObject(_OPTIMISER, ())
        elif isinstance(value, dict | list | tuple):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            # Long lists of plain numbers, such as a training curve, are skipped for speed.
            nested = [
                entry
                for entry in entries
                if isinstance(entry[1], InertObject | dict | list | tuple)
            ]
            if not nested and isinstance(value, list) and value and isinstance(value[0], float):
                yield path, InertObject(_NUMBERS, ())
            budget -= len(nested) + len(value) // 100
            if budget < 0 or depth > settings().max_nesting:
                raise ValueError("its containers are too many or too deeply nested")
            pending += [(f"{path}.{k}".lstrip(".")[:500], v, depth + 1) for k, v in nested[::-1]]


def _view(tensor: InertObject, storage: Callable[[str, str], NDArray[Any]]) -> NDArray[Any]:
    stored, offset, shape, strides = tensor.args[:4]
    if stored.path != PERSISTENT or not isinstance(key := stored.args[2], str):
        raise ValueError("a tensor has no storage")
    numbers = storage(key, _STORAGES[stored.args[1].path])
    if not all(isinstance(n, int) and n >= 0 for n in (offset, *shape, *strides)) or (
        len(shape) > 8 or math.prod(shape) > numbers.size
    ):
        raise ValueError("a tensor is larger than its storage")
    size = numbers.itemsize
    # The constructor checks that the view lies within the buffer.
    return np.ndarray(
        shape, numbers.dtype, numbers.data, offset * size, [n * size for n in strides]
    )


def _numbers(data: bytes | memoryview, kind: str) -> NDArray[Any]:
    if kind not in DTYPES:
        raise CheckpointError(f"This file has tensors of type {kind}. Save them as float32.")
    numbers = np.frombuffer(data, DTYPES[kind])
    return (numbers.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else numbers
