"""An environment's actions, observations and states, as the objects that OpenEnv's clients use."""

from typing import Any

from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.messages.live_steps import TimeStep

METADATA = (
    *("terminated", "truncated", "reason", "winner", "turn"),
    *("side", "seed", "opponent", "moves", "events", "info"),
)
UNUSED = frozenset({"metadata", "target"})
"""Fields that an action may carry, to no effect."""
NO_STATE = {"episode_id": None, "step_count": 0, "cumulative_reward": 0.0}
"""The state before the first reset."""


def action_names(spec: EnvSpec) -> dict[str, int]:
    """The action that each name stands for. Empty unless an action is one named choice."""
    side = spec.sides[0]
    if side.action_space.kind != "Discrete" or len(side.seats) > 1 or not spec.interchangeable:
        return {}
    return {name: i for i, name in enumerate(spec.action_names, int(side.action_space.low))}


def read_action(spec: EnvSpec, given: Any) -> Any:
    """The action in `{"action": ...}`, or in the field that the environment names."""
    field = spec.action_field or "action"
    fields = given.keys() - UNUSED if isinstance(given, dict) else ()
    if fields not in ({field}, {"action"}):
        message = f"An action is an object with the one field {field!r}, not {given!r:.80}."
        raise ScrimmageError("bad_action", f"{message} /schema describes it.", 422)
    action = given[field if field in fields else "action"]
    if not isinstance(action, str) or any(side.action_space.has_text for side in spec.sides):
        return action
    names = action_names(spec)
    if action not in names:
        advice = suggest(action, names) or " /schema describes its actions."
        raise ScrimmageError("bad_action", f"{spec.id} has no action {action!r:.60}.{advice}", 422)
    return names[action]


def result(spec: EnvSpec, time_step: TimeStep, *, is_reset: bool = False) -> dict[str, Any]:
    """The fields of an `OpenEnvResult`. A plain dict keeps a socket's step cheap."""
    return {
        "observation": _observation(spec, time_step),
        "reward": None if is_reset else time_step["reward"],
        "done": time_step["terminated"] or time_step["truncated"],
        "metadata": {name: time_step[name] for name in METADATA},
    }


def _observation(spec: EnvSpec, time_step: TimeStep) -> dict[str, Any]:
    if spec.action_field:
        # Whole numbers are written as such, for clients that declare a field an integer.
        values = (int(v) if v % 1 == 0 else v for v in time_step.observation.tolist())
        return dict(zip(spec.observation_names, values, strict=True))
    observation = {"obs": time_step["observation"], "action_mask": time_step["action_mask"]}
    if "acting" in time_step:
        observation["acting"] = time_step.acting
    return observation
