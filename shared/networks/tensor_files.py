"""Reads a safetensors file that is in memory, without copying its tensors.

The library (0.8) copies them: `safetensors.numpy.load` takes another 200 MB for a file of 200 MB,
in each worker that plays it. Nor can it read the metadata of a file that has no path.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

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
        yield StoredTensor(name, entry["dtype"], entry["shape"], body[start:stop])
        end = stop
    if end != len(body):
        raise ValueError("it goes on after its last tensor")


def _split(data: bytes) -> tuple[dict[str, Any], memoryview]:
    length = int.from_bytes(data[:8], "little")
    if length > min(len(data) - 8, _MAX_HEADER_BYTES):
        raise ValueError(f"its header cannot be {length:,} bytes long")
    return json.loads(data[8 : 8 + length]), memoryview(data)[8 + length :]
