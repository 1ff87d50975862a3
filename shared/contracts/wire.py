"""msgpack with arrays. An array is extension type 1, holding msgpack `[dtype, shape, bytes]`.

Messages that only pass through, and are never stored, may be packed `tight`. A large array of small
integers is then extension type 2, `[dtype, shape, narrow dtype or "bits", bytes]`: a board is an
eighth of its size, and Redis's work is mostly copying.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import msgpack
import numpy as np
from pydantic import BaseModel

from scrimmage.shared.contracts.errors import ScrimmageError

FORMAT = 1
"""The version of messages and stored records."""

_ARRAY, _NARROWED = 1, 2
_WORTH_NARROWING = 4096
Message = TypeVar("Message")


def pack(value: Any, *, tight: bool = False) -> bytes:
    return msgpack.packb(value, default=_encode_tightly if tight else _encode)


def unpack(data: bytes, *, tight: bool = True) -> Any:
    """Raises ValueError for anything that `pack` cannot have written.

    A client's data must not be `tight`, which may unpack to 64 times its size.
    """
    try:
        return msgpack.unpackb(data, ext_hook=_decode if tight else _decode_plain)
    except (TypeError, SyntaxError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"malformed msgpack: {error!r}") from None


def dump(message: Any, *, tight: bool = False) -> bytes:
    """A flat dataclass or a pydantic record, with the format's version."""
    return pack({"format": FORMAT, **_encode(message)}, tight=tight)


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


def _encode_tightly(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.nbytes < _WORTH_NARROWING:
        return _encode(value)
    if value.dtype.kind not in "biu" or not value.dtype.isnative:
        return _encode(value)
    unsigned = value.view(f"u{value.itemsize}")  # So a negative number counts as a large one.
    narrow = np.min_scalar_type(most := unsigned.max())
    if most <= 1:
        form = ["bits", np.packbits(unsigned.astype(np.uint8, copy=False)).tobytes()]
    elif narrow.itemsize < value.itemsize:
        form = [narrow.str, unsigned.astype(narrow).tobytes()]
    else:
        return _encode(value)
    return msgpack.ExtType(_NARROWED, msgpack.packb([value.dtype.str, value.shape, *form]))


def _decode(code: int, payload: bytes) -> np.ndarray:
    """Always a writable array, which spares every kernel a second, read-only compilation."""
    if code == _ARRAY:
        name, shape, data = msgpack.unpackb(payload)
        return np.frombuffer(data, _dtype(name)).reshape(shape).copy()
    if code != _NARROWED:
        raise ValueError(f"unknown msgpack extension type {code}")
    name, shape, narrow, data = msgpack.unpackb(payload)
    dtype = _dtype(name)
    if narrow != "bits":
        return np.frombuffer(data, _dtype(narrow)).reshape(shape).astype(dtype)
    bits = np.unpackbits(np.frombuffer(data, np.uint8))[: math.prod(map(int, shape))].reshape(shape)
    return bits.view(dtype) if dtype.itemsize == 1 else bits.astype(dtype)


def _decode_plain(code: int, payload: bytes) -> np.ndarray:
    if code != _ARRAY:
        raise ValueError(f"unknown msgpack extension type {code}")
    return _decode(code, payload)


def _dtype(name: Any) -> np.dtype[Any]:
    if (dtype := np.dtype(str(name))).kind not in "biuf":
        raise ValueError(f"an array cannot hold {dtype}")
    return dtype
