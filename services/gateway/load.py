"""How much work waits in each queue, and how busy each role is."""

from collections.abc import Sequence
from typing import NamedTuple

from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys

TIMER = "_seconds"


class Queue(NamedTuple):
    length: int
    """Unfinished entries, with those being worked on."""
    waiting: int
    """Those that no live worker has taken."""
    lag_seconds: float
    """The age of the oldest of those."""


async def queues(node: Node) -> dict[str, Queue]:
    playing = await node.store.call("ZRANGE", keys.RUNNING_JOBS, 0, -1)
    jobs = [keys.job(job_id.decode()) for job_id in playing]
    streams = [keys.JOB_QUEUE, *(key for job in jobs for key in (job.shards, job.played))]
    lease = int(settings().lease_seconds * 1000)
    backlogs = await node.store.run("backlog", streams, keys.GROUP, lease)
    runs, *others = (Queue(length, waiting, lag / 1000) for length, waiting, lag in backlogs)
    # A gateway need not reach any bus, so those who ask tell of their own questions.
    asked = [
        Queue(count := worker.details["questions"], count, worker.details["question_lag"])
        for worker in node.workers("env")
    ]
    return {
        "runs": runs,
        "shards": _merged(others[::2]),
        "questions": _merged(asked),
        "outcomes": _merged(others[1::2]),
    }


def busy(node: Node, role: str) -> float:
    """The share of its workers' time that a role's stages took, over their last heartbeat."""
    workers = node.workers(role)
    rates = [item for worker in workers for item in worker.rates.items()]
    seconds = sum(rate for name, rate in rates if name.startswith(role) and name.endswith(TIMER))
    return min(1.0, seconds / max(1, len(workers)))


def _merged(parts: Sequence[Queue]) -> Queue:
    return Queue(
        sum(part.length for part in parts),
        sum(part.waiting for part in parts),
        max((part.lag_seconds for part in parts), default=0.0),
    )
