"""What an unfinished job is held up by."""

from typing import Any

from scrimmage.shared.contracts.jobs.kinds import JobStatus
from scrimmage.shared.contracts.policies.language_models import ModelName
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node, no_worker
from scrimmage.shared.store.jobs.records import Job


def job_document(node: Node, job: Job) -> dict[str, Any]:
    return job.document() | {"waiting_for": None if job.finished else _waiting_for(node, job)}


def _waiting_for(node: Node, job: Job) -> str | None:
    if node.store_fault:
        return node.store_fault
    needs_networks = job.plan is not None and job.plan.uses_networks
    for role in (Role.grader, Role.env, *([Role.policy] if needs_networks else [])):
        if not node.workers(role):
            return no_worker(role)
    served = {name for w in node.workers(Role.policy) for name in w.details.get("models", ())}
    policies = job.plan.policies if job.plan else ()
    if missing := {ModelName.parse(each.id).server for each in policies if each.model} - served:
        return f"No policy worker serves the model {min(missing)}. Start one with its --model."
    if job.status is JobStatus.QUEUED and "waiting_for" in job.fields:
        return job.fields["waiting_for"].decode()
    willing = [w for w in node.workers(Role.env) if job.id not in w.details["refused"]]
    if not willing:
        return f"No env worker can play it. {node.workers(Role.env)[0].details['refused'][job.id]}"
    if any(worker.rates.get("grader.refused_commits") for worker in node.workers(Role.grader)):
        return "The store is out of memory. Delete runs, or raise its maxmemory."
    if job.status is JobStatus.QUEUED and not any(
        w.details["has_room"] for w in node.workers(Role.grader)
    ):
        return "Every grader has all the runs that it can direct. Wait, or start another grader."
    if needs_networks and not any(worker.details["bus_served"] for worker in willing):
        return f"No policy worker answers on the env workers' bus, {willing[0].bus}."
    return None
