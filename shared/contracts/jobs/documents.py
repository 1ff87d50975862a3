"""A job as users see it, whether the services played it or the caller's own process."""

from collections.abc import Mapping
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.runs import JobRequest, RecordableRequest

_STEPPING = {"batched", "stepping"}


def job_document(
    request: JobRequest, plan: Plan | None, summary: Mapping[str, Any], **progress: Any
) -> dict[str, Any]:
    """`progress` has the fields that say which job it is, and how far it has come."""
    _, objective = request.measures()
    return {
        **progress,
        "kind": request.kind,
        "name": request.name,
        "env": plan.spec.id if plan else request.env,
        "env_version": plan.spec.version if plan else None,
        "task": plan.spec.task if plan else request.task,
        "env_args": plan.env.args if plan else request.env_args,
        "wrap": plan.env.wrap if plan else request.wrap,
        "seed": request.seed,
        "actions": ("greedy" if plan.greedy else "sample") if plan else request.actions,
        "max_steps": plan.max_steps if plan else request.max_steps,
        "openings": plan.settings.openings if plan else request.openings or 0,
        "search": plan.settings.search if plan else request.search,
        "fixed_sides": plan.rotation < len(plan.spec.sides) if plan else request.fixed_sides,
        "record": isinstance(request, RecordableRequest) and request.record,
        "episodes": request.scheduled(plan),
        "by": objective and objective.name,
        "lower_is_better": bool(objective and objective.lower_is_better),
        "parent": plan and plan.parent,
        **(plan.spec.model_dump(include=_STEPPING) if plan and plan.spec.stepping else {}),
        **summary,
        "warnings": [*(plan.warnings() if plan else ()), *summary.get("warnings", ())],
    }


def with_player_names(error: ScrimmageError, plan: Plan) -> ScrimmageError:
    """The play loop knows a network by its id, and users by the name that they gave it."""
    message = error.message
    for player in plan.players:
        for policy in (plan.policies[index] for index in player.policies):
            if policy.network:
                message = message.replace(policy.id, f"{player.name} ({policy.id[:12]})")
    return ScrimmageError(error.code, message, error.status, error.option)
