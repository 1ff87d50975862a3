"""The migrations of stored data: how today's code reads what an earlier release stored.

A migration takes a record's plain fields, and returns them in today's form. It returns anything
else unchanged. The record's model names it as a validator, so it runs wherever the record is read:

    _migrate = model_validator(mode="before")(migrations.add_policy_kind)

A new field with a default needs no migration. `tests/stores/` holds a store of each format.
"""

from typing import Any

from scrimmage.shared.contracts.policies.names import PolicyKind, bot_fields


def add_policy_kind(policy: Any) -> Any:
    """Format 1 stored only whether a plan's policy is a network, and not its kind."""
    if not isinstance(policy, dict) or "kind" in policy:
        return policy
    if not policy.get("network"):
        return policy | bot_fields(policy["id"])
    kind = PolicyKind.POPULATION if policy.get("episodes_each") else PolicyKind.NETWORK
    return policy | {"kind": kind}


def gather_play_settings(record: Any) -> Any:
    """Up to format 2, plans and leagues' rules held a copy of each play setting."""
    if not isinstance(record, dict) or "greedy" not in record:
        return record
    names = ("max_steps", "openings", "on_illegal")
    settings = {name: record[name] for name in names if name in record}
    settings["actions"] = "greedy" if record["greedy"] else "sample"
    return record | {"settings": settings}


def add_capabilities(spec: Any) -> Any:
    """Up to format 2, an environment's description said only whether it is built in."""
    if not isinstance(spec, dict) or "builtin" not in spec:
        return spec
    if spec["builtin"]:
        return spec | {"trusted": True, "step_cost": "compiled", "copyable": True}
    step_cost = "cheap" if (spec.get("max_slots") or 0) >= 512 else "costly"
    return spec | {"step_cost": step_cost, "copyable": "mcts" in spec.get("bots", ())}


def has_a_run_for_each_task(request_format: int) -> bool:
    """Up to format 2, a sweep's tasks were its first setting, and did not make a suite.

    Such a sweep must end as it began, because it finds the runs that it started by their numbers.
    """
    return request_format <= 2


def must_be_rated_anew(standings: dict[str, Any]) -> bool:
    """Whether a league's standings are of format 1, whose ratings depended on who met whom."""
    return bool(standings) and "misfits" not in standings
