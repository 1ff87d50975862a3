"""The safetensors format, without copies. Its library holds a file in memory two or three times."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

DTYPES = {
    "F64": "<f8", "I64": "<i8", "F32": "<f4", "I32": "<i4", "F16": "<f2", "BF16": "<u2",
    "I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "?",
}  # fmt: skip
"""numpy has no bfloat16, so its bits are held as whole numbers."""
_METADATA = "__metadata__"
_MAX_HEADER_BYTES = 2**24


class StoredTensor(NamedTuple):
    name: str
    kind: str
    """As the format names it, such as `F32`."""
    shape: list[int]
    data: memoryview


def read_metadata(data: bytes) -> dict[str, str]:
    return _split(data)[0].get(_METADATA) or {}


def read_tensors(data: bytes) -> Iterator[StoredTensor]:
    """Views of `data`, in the file's order. They must fill it exactly."""
    header, body = _split(data)
    header.pop(_METADATA, None)
    end = 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, stop = entry["data_offsets"]
        if not end == start <= stop <= len(body) or min(entry["shape"], default=0) < 0:
            raise ValueError(f"the tensor {name!r} does not lie where its header says")
        yield StoredTensor(name, entry["dtype"], entry["shape"], body[start : (end := stop)])
    if end != len(body):
        raise ValueError("it goes on after its last tensor")


def write(file: BinaryIO, tensors: Mapping[str, NDArray[Any]], metadata: dict[str, str]) -> None:
    """The widest types come first, so that every tensor is aligned."""
    kinds = {np.dtype(dtype): kind for kind, dtype in DTYPES.items()}
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))
    header: dict[str, Any] = {_METADATA: metadata}
    end = 0
    for name in names:
        tensor = tensors[name]
        offsets = [end, end := end + tensor.nbytes]
        kind = kinds[tensor.dtype]
        header[name] = {"dtype": kind, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        file.write(np.ascontiguousarray(tensors[name]).data)


def _split(data: bytes) -> tuple[dict[str, Any], memoryview]:
    length = int.from_bytes(data[:8], "little")
    if length > min(len(data) - 8, _MAX_HEADER_BYTES):
        raise ValueError(f"its header cannot be {length:,} bytes long")
    return json.loads(data[8 : 8 + length]), memoryview(data)[8 + length :]
