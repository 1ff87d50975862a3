"""How much work waits in each queue, and how busy each role is."""

from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import Backlog, JobStore
from scrimmage.shared.store.sessions.listing import count_sessions

TIMER = "_seconds"


async def queues(node: Node) -> dict[str, Backlog]:
    runs, shards, outcomes = await JobStore(node).backlogs()
    # A gateway need not reach any bus, so env workers report their own inference requests.
    reports = [worker.details for worker in node.workers(Role.env)]
    asked = [
        Backlog(each["questions"], each["questions"], each["question_lag"]) for each in reports
    ]
    questions = Backlog.total(asked)
    return {"runs": runs, "shards": shards, "questions": questions, "outcomes": outcomes}


async def demand(node: Node, unfinished_jobs: int) -> dict[Role, int]:
    """How many jobs, sessions and calls may need each role. It does not depend on its workers."""
    for_both = unfinished_jobs + await count_sessions(node.store)
    calls = [worker.details.get("calls", {}) for worker in node.workers()]
    return {
        role: for_both + sum(each.get(role, 0) for each in calls)
        for role in (Role.env, Role.policy)
    }


def busy(node: Node, role: Role) -> float:
    """The share of its workers' time that a role's stages took, over their last heartbeat."""
    workers = node.workers(role)
    rates = [item for worker in workers for item in worker.rates.items()]
    seconds = sum(rate for name, rate in rates if name.startswith(role) and name.endswith(TIMER))
    return min(1.0, seconds / max(1, len(workers)))
