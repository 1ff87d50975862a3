"""The JSON Schema of a space's values, which OpenEnv clients and language models are shown."""

import math
from collections.abc import Sequence
from typing import Any

from scrimmage.shared.contracts.environments.spaces import Space

Schema = dict[str, Any]


def value_schema(space: Space, bounded: bool) -> Schema:
    parts = {key: value_schema(part, bounded) for key, part in space.parts.items()}
    if space.kind == "Dict":
        return object_schema(parts)
    if space.kind == "Tuple":
        return array_schema({}, [len(parts)]) | {"prefixItems": list(parts.values())}
    if space.kind == "Text":
        return {"type": "string", "maxLength": space.max_length}
    number = {"type": {"f": "number", "b": "boolean"}.get(space.dtype.kind, "integer")}
    if not bounded or space.dtype.kind == "b":
        return array_schema(number, space.shape)
    if len(space.shape) != 1:
        return array_schema(number | number_limits(space.low.min(), space.high.max()), space.shape)
    columns = [number | number_limits(*ends) for ends in zip(space.low, space.high, strict=True)]
    if all(column == columns[0] for column in columns):
        return array_schema(columns[0], space.shape)
    return array_schema(number, space.shape) | {"prefixItems": columns}


def number_limits(low: Any, high: Any) -> Schema:
    ends = {"minimum": low.item(), "maximum": high.item()}
    return {name: end for name, end in ends.items() if math.isfinite(end)}


def array_schema(item: Schema, shape: Sequence[int]) -> Schema:
    for length in reversed(shape):
        item = {"type": "array", "items": item, "minItems": length, "maxItems": length}
    return item


def object_schema(fields: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields)}
