"""msgpack with arrays. An array is extension type 1, holding msgpack `[dtype, shape, bytes]`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import msgpack
import numpy as np
from pydantic import BaseModel

from scrimmage.shared.errors import ScrimmageError

FORMAT = 1
"""The version of messages and stored records."""

_ARRAY = 1
Message = TypeVar("Message")


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_encode)


def unpack(data: bytes) -> Any:
    """Raises ValueError for anything that `pack` cannot have written."""
    try:
        return msgpack.unpackb(data, ext_hook=_decode)
    except (TypeError, SyntaxError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"malformed msgpack: {error!r}") from None


def dump(message: Any) -> bytes:
    """A flat dataclass or a pydantic record, with the format's version."""
    return pack({"format": FORMAT, **_encode(message)})


def load(kind: type[Message], data: bytes) -> Message:
    fields = unpack(data)
    if (version := fields.pop("format")) > FORMAT:
        message = f"This data has format {version}; this version reads up to {FORMAT}. Upgrade it."
        raise ScrimmageError("newer_format", message, 409)
    return kind(**fields)


def jsonable(value: Any) -> Any:
    """`value` as strict JSON: arrays are lists, and "inf", "-inf" and "nan" are strings."""
    if isinstance(value, np.ndarray | np.generic):
        plain = value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if plain else jsonable(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item) for item in value]
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else repr(value)


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        data = value.tobytes()
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, data]))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"cannot send a {type(value).__name__}")


def _decode(code: int, payload: bytes) -> np.ndarray:
    if code != _ARRAY:
        raise ValueError(f"unknown msgpack extension type {code}")
    name, shape, data = msgpack.unpackb(payload)
    dtype = np.dtype(str(name))
    if dtype.kind not in "biuf":
        raise ValueError(f"an array cannot hold {dtype}")
    # The copy is writable, which spares every kernel a second, read-only compilation.
    return np.frombuffer(data, dtype).reshape(shape).copy()
