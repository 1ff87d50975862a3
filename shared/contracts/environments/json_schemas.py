"""Random values that fit a JSON Schema, for random play where actions are JSON.

It covers what pydantic writes for plain models. A value may break a rarer rule, such as a pattern.
"""

import math
import random
import string
from typing import Any

_MAX_DEPTH = 8
_RANGE = 10
"""How far a number is drawn from its one limit, or from 0 if it has none."""
_MAX_LENGTH = 1000


def random_value(schema: dict[str, Any], rng: random.Random) -> Any:
    """An object gets its required fields, or all of them if it requires none."""
    return _draw(schema, schema.get("$defs", {}), rng, 0)


def _draw(schema: Any, definitions: dict[str, Any], rng: random.Random, depth: int) -> Any:
    def draw(part: Any) -> Any:
        return _draw(part, definitions, rng, depth + 1)

    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return None
    if "$ref" in schema:
        return draw(definitions.get(schema["$ref"].rpartition("/")[2]))
    if "const" in schema:
        return schema["const"]
    if schema.get("enum"):
        return rng.choice(schema["enum"])
    alternatives = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if alternatives:
        return draw(rng.choice(alternatives))
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {name: draw(fields.get(name)) for name in schema.get("required") or fields}
        case "array":
            items = [schema.get("items")] * _length(schema, "minItems", "maxItems", 1)
            return [draw(item) for item in schema.get("prefixItems") or items]
        case "string":
            length = _length(schema, "minLength", "maxLength", 5)
            return "".join(rng.choices(string.ascii_lowercase, k=length))
        case "integer":
            low, high = _limits(schema, margin=1)
            return rng.randint(math.ceil(low), max(math.ceil(low), math.floor(high)))
        case "number":
            return rng.uniform(*_limits(schema, margin=0))
        case "boolean":
            return rng.random() < 0.5
    return None


def _length(schema: dict[str, Any], least: str, most: str, usual: int) -> int:
    return int(min(max(usual, schema.get(least, 0)), schema.get(most, _MAX_LENGTH), _MAX_LENGTH))


def _limits(schema: dict[str, Any], margin: int) -> tuple[float, float]:
    """`margin` is how far a value keeps from an exclusive limit."""
    low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + margin)
    high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - margin)
    if math.isinf(low):
        low = 0 if high > 0 else high - _RANGE
    return low, (low + _RANGE if math.isinf(high) else high)
