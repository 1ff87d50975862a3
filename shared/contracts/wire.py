"""msgpack with arrays. An array is extension type 1, holding msgpack `[dtype, shape, bytes]`.

Messages that are never stored may be packed `tight`. A large array of small
integers is then extension type 2, `[dtype, shape, narrow dtype or "bits", bytes]`: a board shrinks
to an eighth of its size, which saves Redis most of its copying.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache, lru_cache
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgpack
import numpy as np
from pydantic import BaseModel

from scrimmage.shared.contracts.errors import ScrimmageError

FORMAT = 3
"""The version of messages and stored records."""

_ARRAY = 1
_NARROWED = 2
_WORTH_NARROWING = 4096
_MAX_CONTAINERS = 250_000
_MAX_VALUES = 2**22
Message = TypeVar("Message")


def pack(value: Any, *, tight: bool = False) -> bytes:
    return msgpack.Packer(default=_encode_tightly if tight else _encode).pack(value)


def unpack(data: bytes, *, tight: bool = True) -> Any:
    """Raises ValueError for anything that `pack` cannot have written.

    Pass `tight=False` for a client's data, since a tight array may unpack to 64 times its size.
    """
    try:
        if not tight and len(data) > _MAX_CONTAINERS:
            return _unpack_counting(data)
        return msgpack.unpackb(data, ext_hook=_decode if tight else _decode_plain)
    except (TypeError, SyntaxError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError(f"malformed msgpack: {error!r}") from None


def dump(message: Any, *, tight: bool = False) -> bytes:
    """A dataclass or a pydantic model, with the format's version."""
    return pack({"format": FORMAT, **_encode(message)}, tight=tight)


def load(kind: type[Message], data: bytes) -> Message:
    fields = unpack(data)
    if (version := fields.pop("format")) > FORMAT:
        message = f"This data has format {version}; this version reads up to {FORMAT}. Upgrade it."
        raise ScrimmageError("newer_format", message, 409)
    return read(kind, fields)


def read(kind: Any, value: Any) -> Any:
    """Build a `kind` from its unpacked form.

    Unknown fields are ignored, so that workers can be upgraded one at a time.
    """
    reader = _reader(kind)
    return reader(value) if reader else value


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


@cache
def _reader(kind: Any) -> Callable[[Any], Any] | None:
    """None where msgpack's own value will do. Dataclasses are not validated: they carry steps."""
    if arguments := get_args(kind):
        if get_origin(kind) is list and (item := _reader(arguments[0])):
            return lambda values: [item(value) for value in values]
        if arguments[1:] == (NoneType,) and (present := _reader(arguments[0])):
            return lambda value: None if value is None else present(value)
    elif dataclasses.is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)
        readers = {field.name: _reader(hints[field.name]) for field in dataclasses.fields(kind)}
        nested = [(name, reader) for name, reader in readers.items() if reader]

        def build(values: dict[str, Any]) -> Any:
            known = {name: values[name] for name in readers if name in values}
            for name, reader in nested:
                if name in known:
                    known[name] = reader(known[name])
            return kind(**known)

        return build
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        return lambda values: kind.model_validate(values, extra="ignore")
    elif isinstance(kind, type) and issubclass(kind, Enum):
        return kind
    return None


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        # ExtType's own constructor would cost as much as all the rest.
        data = _header(value.dtype, value.shape) + value.tobytes()
        return tuple.__new__(msgpack.ExtType, (_ARRAY, data))
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__dataclass_fields__"):
        return vars(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"cannot send a {type(value).__name__}")


@lru_cache(maxsize=4096)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """msgpack's `[dtype, shape, bytes]`, up to the bytes. Packing costs more than copying them."""
    size = math.prod(shape) * dtype.itemsize
    order = (size >= 2**8) + (size >= 2**16)  # This picks bin 8, bin 16 or bin 32.
    without_bytes = msgpack.packb([dtype.str, shape, None])[:-1]
    return without_bytes + bytes([0xC4 + order]) + size.to_bytes(2**order)


def _encode_tightly(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.nbytes < _WORTH_NARROWING:
        return _encode(value)
    if value.dtype.kind not in "biu" or not value.dtype.isnative:
        return _encode(value)
    unsigned = value.view(f"u{value.itemsize}")  # A negative number then counts as a large one.
    most = unsigned.max()
    narrow = np.min_scalar_type(most)
    if most <= 1:
        form = ["bits", np.packbits(unsigned.astype(np.uint8, copy=False)).tobytes()]
    elif narrow.itemsize < value.itemsize:
        form = [narrow.str, unsigned.astype(narrow).tobytes()]
    else:
        return _encode(value)
    return msgpack.ExtType(_NARROWED, msgpack.packb([value.dtype.str, value.shape, *form]))


def _decode(code: int, payload: bytes) -> np.ndarray:
    """An array from its msgpack form. It is writable, or numba would compile each kernel again."""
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


def _unpack_counting(data: bytes) -> Any:
    """Unpack a client's message, and limit its number of values: one byte may be a whole list."""
    containers = values = 0

    def count(container: Any) -> Any:
        nonlocal containers, values
        containers += 1
        values += len(container)
        if containers > _MAX_CONTAINERS or values > _MAX_VALUES:
            raise ValueError("it has too many values; send an array as an extension type")
        return container

    return msgpack.unpackb(
        data,
        ext_hook=lambda code, payload: count([_decode_plain(code, payload)])[0],
        list_hook=count,
        object_hook=count,
        max_array_len=_MAX_VALUES,
        max_map_len=_MAX_CONTAINERS,
    )


def _decode_plain(code: int, payload: bytes) -> np.ndarray:
    if code != _ARRAY:
        raise ValueError(f"unknown msgpack extension type {code}")
    return _decode(code, payload)


@lru_cache(maxsize=64)
def _dtype(name: Any) -> np.dtype[Any]:
    if (dtype := np.dtype(str(name))).kind not in "biuf":
        raise ValueError(f"an array cannot hold {dtype}")
    return dtype
