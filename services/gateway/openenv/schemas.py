"""JSON Schemas of an environment's actions, observations and states."""

import math
from collections.abc import Sequence
from typing import Any

from scrimmage.services.gateway.openenv.codec import action_names
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side

Schema = dict[str, Any]
_FLAG: Schema = {"type": "boolean"}


def action_schema(spec: EnvSpec, side: Side) -> Schema:
    names: Schema = {"type": "string", "enum": list(action_names(spec))}
    action = _for_each_seat(side, _value(side.action_space, bounded=True))
    if spec.action_field:
        fields = {spec.action_field: names}
    else:
        fields = {"action": {"anyOf": [action, names]} if names["enum"] else action}
    schema: Schema = _object(fields) | {"additionalProperties": False}
    schema["properties"] |= {"metadata": {"type": "object"}, "target": {"type": ["string", "null"]}}
    return schema


def observation_schema(spec: EnvSpec, side: Side) -> Schema:
    space = side.observation_space
    if spec.action_field:
        ranges = zip(spec.observation_names, *space.bounds, strict=True)
        return _object({name: {"type": "number", **_range(*ends)} for name, *ends in ranges})
    mask = _for_each_seat(side, _array(_FLAG, [side.action_space.mask_size]))
    fields = {
        # Environments stray outside their observations' bounds, and Gymnasium only warns.
        "obs": _for_each_seat(side, _value(space, bounded=False)),
        "action_mask": mask if spec.masked else {"type": "null"},
    }
    if len(side.seats) > 1:
        fields["acting"] = _for_each_seat(side, _FLAG)
    return _object(fields)


def state_schema() -> Schema:
    schema = _object(
        {
            "episode_id": {"type": ["string", "null"]},
            "step_count": {"type": "integer"},
            "cumulative_reward": {"type": "number"},
        }
    )
    return schema | {"description": "Any other fields are the environment's latest info."}


def _value(space: Space, bounded: bool) -> Schema:
    parts = {key: _value(part, bounded) for key, part in space.parts.items()}
    if space.kind == "Dict":
        return _object(parts)
    if space.kind == "Tuple":
        return _array({}, [len(parts)]) | {"prefixItems": list(parts.values())}
    if space.kind == "Text":
        return {"type": "string", "maxLength": space.max_length}
    number = {"type": {"f": "number", "b": "boolean"}.get(space.dtype.kind, "integer")}
    if not bounded or space.dtype.kind == "b":
        return _array(number, space.shape)
    if len(space.shape) != 1:
        return _array(number | _range(space.low.min(), space.high.max()), space.shape)
    columns = [number | _range(*ends) for ends in zip(space.low, space.high, strict=True)]
    if all(column == columns[0] for column in columns):
        return _array(columns[0], space.shape)
    return _array(number, space.shape) | {"prefixItems": columns}


def _range(low: Any, high: Any) -> Schema:
    ends = {"minimum": low.item(), "maximum": high.item()}
    return {name: end for name, end in ends.items() if math.isfinite(end)}


def _for_each_seat(side: Side, schema: Schema) -> Schema:
    return _array(schema, [len(side.seats)]) if len(side.seats) > 1 else schema


def _array(item: Schema, shape: Sequence[int]) -> Schema:
    for length in reversed(shape):
        item = {"type": "array", "items": item, "minItems": length, "maxItems": length}
    return item


def _object(fields: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields)}
