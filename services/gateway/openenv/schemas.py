"""JSON Schemas of an environment's actions, observations and states."""

from scrimmage.services.gateway.openenv.codec import action_names
from scrimmage.shared.contracts.environments.space_schemas import (
    Schema,
    array_schema,
    number_limits,
    object_schema,
    value_schema,
)
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side

_FLAG: Schema = {"type": "boolean"}


def action_schema(spec: EnvSpec, side: Side) -> Schema:
    names: Schema = {"type": "string", "enum": list(action_names(spec))}
    action = _for_each_seat(side, value_schema(side.action_space, bounded=True))
    if spec.action_field:
        fields = {spec.action_field: names}
    else:
        fields = {"action": {"anyOf": [action, names]} if names["enum"] else action}
    schema: Schema = object_schema(fields) | {"additionalProperties": False}
    schema["properties"] |= {"metadata": {"type": "object"}, "target": {"type": ["string", "null"]}}
    return schema


def observation_schema(spec: EnvSpec, side: Side) -> Schema:
    space = side.observation_space
    if spec.action_field:
        ranges = zip(spec.observation_names, *space.bounds, strict=True)
        return object_schema(
            {name: {"type": "number", **number_limits(*ends)} for name, *ends in ranges}
        )
    mask = _for_each_seat(side, array_schema(_FLAG, [side.action_space.mask_size]))
    fields = {
        # Environments stray outside their observations' bounds, and Gymnasium only warns.
        "obs": _for_each_seat(side, value_schema(space, bounded=False)),
        "action_mask": mask if spec.masked else {"type": "null"},
    }
    if len(side.seats) > 1:
        fields["acting"] = _for_each_seat(side, _FLAG)
    return object_schema(fields)


def state_schema() -> Schema:
    schema = object_schema(
        {
            "episode_id": {"type": ["string", "null"]},
            "step_count": {"type": "integer"},
            "cumulative_reward": {"type": "number"},
        }
    )
    return schema | {"description": "Any other fields are the environment's latest info."}


def _for_each_seat(side: Side, schema: Schema) -> Schema:
    return array_schema(schema, [len(side.seats)]) if len(side.seats) > 1 else schema
