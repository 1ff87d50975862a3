"""Observation and action spaces, and the flat rows in which their values travel.

A value of any space is one row of `size` numbers of `row_dtype`: its leaves in order, each in C
order. A Discrete value is one number, not a one-hot vector. A mask has, for each discrete column in
turn, one flag a choice, as in sb3-contrib. A Text takes a fixed number of columns (`texts.py`).
"""

import json
import math
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from scrimmage.shared.contracts.environments import texts

Kind = Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Text", "Tuple", "Dict"]

_ALPHANUMERIC = string.digits + string.ascii_uppercase + string.ascii_lowercase
_MAX_CHARSET = 256


@dataclass(frozen=True, eq=False)
class Space:
    """A leaf, with inclusive bounds of its own shape and dtype, or a Tuple or Dict of `parts`."""

    kind: Kind
    low: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    high: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    parts: Mapping[Any, "Space"] = field(default_factory=dict)
    max_length: int = 0
    """The most characters of a Text."""
    min_length: int = 0
    charset: str = ""
    """A random Text is made of `min_length` or more of these. Other text is held to neither."""
    schema: str = ""
    """If a Text holds JSON objects, their JSON Schema. Its values are then dicts."""

    @staticmethod
    def box(
        low: ArrayLike, high: ArrayLike, shape: Sequence[int], dtype: DTypeLike = np.float32
    ) -> "Space":
        return Space("Box", np.full(shape, low, dtype), np.full(shape, high, dtype))

    @staticmethod
    def discrete(n: int, start: int = 0, dtype: DTypeLike = np.int64) -> "Space":
        return Space("Discrete", np.array(start, dtype), np.array(start + n - 1, dtype))

    @staticmethod
    def multi_discrete(
        nvec: ArrayLike, start: ArrayLike = 0, dtype: DTypeLike = np.int64
    ) -> "Space":
        low = np.full(np.shape(nvec), start, dtype)
        return Space("MultiDiscrete", low, (low + np.asarray(nvec) - 1).astype(dtype))

    @staticmethod
    def multi_binary(shape: Sequence[int]) -> "Space":
        return Space("MultiBinary", np.zeros(shape, np.int8), np.ones(shape, np.int8))

    @staticmethod
    def of_text(max_length: int, min_length: int = 1, charset: str = _ALPHANUMERIC) -> "Space":
        max_length = min(max(max_length, 1), texts.MAX_TEXT_BYTES)
        low = np.zeros(texts.row_width(max_length), np.uint8)
        return Space(
            "Text",
            low,
            np.full_like(low, texts.NO_TEXT),
            max_length=max_length,
            min_length=min(max(min_length, 0), max_length),
            charset=charset[:_MAX_CHARSET] or _ALPHANUMERIC,
        )

    @staticmethod
    def of_json(schema: str) -> "Space":
        return replace(Space.of_text(texts.MAX_TEXT_BYTES), schema=schema)

    @staticmethod
    def tuple_of(parts: Sequence["Space"]) -> "Space":
        return Space("Tuple", parts=dict(enumerate(parts)))

    @staticmethod
    def dict_of(parts: Mapping[str, "Space"]) -> "Space":
        return Space("Dict", parts=dict(parts))

    @cached_property
    def is_leaf(self) -> bool:
        return self.kind not in ("Tuple", "Dict")

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.low.dtype

    def leaves(self) -> Iterator["Space"]:
        if self.is_leaf:
            yield self
        for part in self.parts.values():
            yield from part.leaves()

    @cached_property
    def size(self) -> int:
        return sum(leaf.low.size for leaf in self.leaves())

    @cached_property
    def row_dtype(self) -> np.dtype[Any]:
        return np.result_type(np.bool_, *(leaf.dtype for leaf in self.leaves()))

    @cached_property
    def columns(self) -> dict[Any, slice]:
        """Where each part lies in a row."""
        stops = np.cumsum([part.size for part in self.parts.values()]).tolist()
        return {
            key: slice(stop - part.size, stop)
            for (key, part), stop in zip(self.parts.items(), stops, strict=True)
        }

    @cached_property
    def text_parts(self) -> dict[tuple[Any, ...], tuple[slice, "Space"]]:
        """The columns and the space of each Text in it, by the keys that lead there."""
        if self.kind == "Text":
            return {(): (slice(0, self.size), self)}
        found = {}
        for key, part in self.parts.items():
            first = self.columns[key].start
            for keys, (within, leaf) in part.text_parts.items():
                found[key, *keys] = (slice(first + within.start, first + within.stop), leaf)
        return found

    @cached_property
    def has_text(self) -> bool:
        return bool(self.text_parts)

    @cached_property
    def is_one_text(self) -> bool:
        """Whether a Text is its only leaf."""
        return [leaf.kind for leaf in self.leaves()] == ["Text"]

    @cached_property
    def without_text(self) -> "Space | None":
        """The space that a network sees, or None if there is only text.

        A Dict's other keys are sorted, as by Gymnasium's FilterObservation.
        """
        if not self.has_text:
            return self
        kept = [(key, self.parts[key].without_text) for key in sorted(self.parts)]
        parts = {key: part for key, part in kept if part is not None}
        if not parts:
            return None
        return Space.dict_of(parts) if self.kind == "Dict" else Space.tuple_of([*parts.values()])

    @cached_property
    def number_columns(self) -> NDArray[np.int64]:
        """Where each column of `without_text` lies in a row."""
        if not self.has_text:
            return np.arange(self.size)
        parts = [self.columns[k].start + self.parts[k].number_columns for k in sorted(self.parts)]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def numbers_in(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Rows `[..., size]` as rows of `without_text`."""
        dtype = (self.without_text or self).row_dtype
        return rows.take(self.number_columns, axis=-1).astype(dtype, copy=False)

    @cached_property
    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The least and greatest value of each column, `[size]` each."""
        low = np.concatenate([leaf.low.ravel() for leaf in self.leaves()], dtype=np.float64)
        high = np.concatenate([leaf.high.ravel() for leaf in self.leaves()], dtype=np.float64)
        return low, high

    @cached_property
    def choices(self) -> NDArray[np.int64]:
        """How many values each discrete column has, and 0 for other columns: `[size]`."""
        if not self.is_leaf:
            return np.concatenate([leaf.choices for leaf in self.leaves()])
        if self.kind in ("Box", "Text"):
            return np.zeros(self.size, np.int64)
        return self.high.ravel().astype(np.int64) - self.low.ravel().astype(np.int64) + 1

    @cached_property
    def mask_size(self) -> int:
        return int(self.choices.sum())

    def stacked(self, count: int) -> "Space":
        """The space of `count` values at once, each leaf with a new first axis."""
        if self.kind == "Text":
            return Space.tuple_of([self] * count)
        parts = {key: part.stacked(count) for key, part in self.parts.items()}
        if not self.is_leaf:
            return Space(self.kind, parts=parts)
        kind = "MultiDiscrete" if self.kind == "Discrete" else self.kind
        return Space(kind, np.stack([self.low] * count), np.stack([self.high] * count))

    def pack(self, value: Any) -> NDArray[Any]:
        """The row `[size]` for one value. Raises ValueError if it has another structure."""
        if self.kind == "Text":
            row = np.zeros(self.size, np.uint8)
            text = texts.as_json(value) if self.schema else value
            data = texts.encoded(text, self.max_length)
            row[: len(data)] = data
            return row
        if self.is_leaf:
            array = np.asarray(value)
            if array.shape != self.shape:
                raise ValueError(f"expected shape {self.shape}, got {array.shape}")
            if array.dtype.kind not in "biuf":
                raise ValueError(f"expected numbers, got {value!r:.60}")
            return array.ravel()
        try:
            if len(value) != len(self.parts):
                raise LookupError
            return np.concatenate([part.pack(value[key]) for key, part in self.parts.items()])
        except (LookupError, TypeError):
            raise ValueError(f"expected {self}, got {value!r:.60}") from None

    def unpack(self, rows: NDArray[Any]) -> Any:
        """A copy of rows `[..., size]` in the space's structure and dtypes. Padding is dropped.

        A Text is a string or, with a `schema`, a dict. For several rows it is a list of them.
        """
        if self.kind == "Text":
            found = texts.decoded(rows[..., : self.size])
            return texts.json_objects(found) if self.schema else found
        if self.is_leaf:
            return (
                rows[..., : self.size].astype(self.dtype).reshape(rows.shape[:-1] + self.shape)[()]
            )
        values = {
            key: part.unpack(rows[..., self.columns[key]]) for key, part in self.parts.items()
        }
        return values if self.kind == "Dict" else tuple(values.values())

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: infinite bounds are "inf" and "-inf", and equal bounds are one number."""
        described: dict[str, Any] = {"type": self.kind}
        if self.kind == "Tuple":
            return described | {"spaces": [part.to_json() for part in self.parts.values()]}
        if self.kind == "Dict":
            # `keys` keeps the order where a JSON library does not.
            spaces = {key: part.to_json() for key, part in self.parts.items()}
            return described | {"keys": list(spaces), "spaces": spaces}
        if self.kind == "MultiBinary":
            return described | {"shape": list(self.shape)}
        if self.schema:
            return {"type": "JSON", "schema": json.loads(self.schema)}
        if self.kind == "Text":
            lengths = {"min_length": self.min_length, "max_length": self.max_length}
            return described | lengths | {"charset": self.charset}
        described["dtype"] = self.dtype.name
        if self.kind == "Box":
            low, high = _bound_to_json(self.low), _bound_to_json(self.high)
            return described | {"shape": list(self.shape), "low": low, "high": high}
        count = "n" if self.kind == "Discrete" else "nvec"
        counts = self.choices.reshape(self.shape).tolist()
        return described | {count: counts, "start": self.low.tolist()}

    @staticmethod
    def from_json(described: Mapping[str, Any]) -> "Space":
        """The inverse of `to_json`. Raises ValueError for anything else."""
        try:
            space = _from_json(described)
        except (LookupError, TypeError, SyntaxError, OverflowError, RecursionError) as error:
            raise ValueError(f"not the description of a space: {error!r}") from None
        if any((leaf.low > leaf.high).any() for leaf in space.leaves()):
            raise ValueError("a space's lower bound is above its upper bound")
        return space

    @cached_property
    def text(self) -> str:
        """`to_json` as text, which identifies the space."""
        return json.dumps(self.to_json(), separators=(",", ":"), allow_nan=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        if self.kind == "Tuple":
            return f"Tuple({', '.join(map(str, self.parts.values()))})"
        if self.kind == "Dict":
            return f"Dict({', '.join(f'{key}: {part}' for key, part in self.parts.items())})"
        if self.kind == "Text":
            return "JSON" if self.schema else f"Text({self.max_length})"
        if self.kind in ("Box", "MultiBinary"):
            return f"{self.kind}({self.shape}, {self.dtype})"
        start = f", start={self.low.tolist()}" if self.low.any() else ""
        return f"{self.kind}({self.choices.reshape(self.shape).tolist()}{start})"


MAX_LEAF_SIZE = 2**26


def _bound_to_json(bound: NDArray[Any]) -> Any:
    flat = bound.ravel()
    same = flat.size > 0 and bool((flat == flat[0]).all())
    values = [v if math.isfinite(v) else str(v) for v in (flat[:1] if same else flat).tolist()]
    return values[0] if same else values


def _bound_from_json(bound: Any, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    values = np.array(bound, dtype=object).astype(dtype)
    if np.isnan(values).any():
        raise ValueError("a bound is NaN")
    return values.reshape(shape) if values.ndim else values


def _checked_shape(shape: Sequence[int]) -> Sequence[int]:
    if not all(isinstance(n, int) for n in shape) or math.prod(shape) > MAX_LEAF_SIZE:
        raise ValueError(f"a shape must be whole numbers, of {MAX_LEAF_SIZE} elements at most")
    return shape


def _from_json(described: Mapping[str, Any]) -> Space:
    kind = described["type"]
    if kind in ("Tuple", "Dict") and not described["keys" if kind == "Dict" else "spaces"]:
        raise ValueError(f"a {kind} needs at least one part")
    if kind == "Tuple":
        return Space.tuple_of([_from_json(part) for part in described["spaces"]])
    if kind == "Dict":
        return Space.dict_of({k: _from_json(described["spaces"][k]) for k in described["keys"]})
    if kind == "MultiBinary":
        return Space.multi_binary(_checked_shape(described["shape"]))
    if kind == "JSON":
        return Space.of_json(json.dumps(described["schema"]))
    if kind == "Text":
        lengths = (int(described["max_length"]), int(described["min_length"]))
        return Space.of_text(*lengths, str(described["charset"]))
    dtype = np.dtype(str(described["dtype"]))
    if dtype.kind not in ("biuf" if kind == "Box" else "iu"):
        raise ValueError(f"a {kind} cannot hold {dtype}")
    if kind == "Box":
        shape = _checked_shape(described["shape"])
        low, high = (_bound_from_json(described[end], shape, dtype) for end in ("low", "high"))
        return Space.box(low, high, shape, dtype)
    if kind == "Discrete":
        return Space.discrete(int(described["n"]), int(described["start"]), dtype)
    if kind == "MultiDiscrete":
        return Space.multi_discrete(
            np.array(described["nvec"], np.int64), described["start"], dtype
        )
    raise ValueError(f"unknown kind of space {kind!r}")
