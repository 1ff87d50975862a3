"""The state of the services, for operators."""

import asyncio
from collections.abc import Sequence
from typing import Any

from aiohttp import web

from scrimmage import __version__
from scrimmage.services.gateway.bodies import reply
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared import keys
from scrimmage.shared.node import ROLES, Node, Worker

routes = Routes()


@routes.add("GET", "/health")
async def health(request: web.Request) -> web.Response:
    """Whether this gateway reaches the store."""
    await context(request).node.store.call("PING")
    return reply({"status": "healthy"})


@routes.add("GET", "/v1/status")
async def status(request: web.Request) -> web.Response:
    """Workers by role, queue depths, steps a second, and the role that holds the others up."""
    node = context(request).node
    await node.look_around()
    queues = await queue_depths(node)
    roles = {role: _role(role, node.workers(role)) for role in ROLES}
    return reply(
        {
            "version": __version__,
            "store": str(node.store),
            "steps_per_second": sum(w.rates.get("env.steps", 0) for w in node.workers()),
            "bottleneck": _bottleneck(roles, queues) if queues["runs"] else None,
            "roles": roles,
            "queues": queues,
            "workers": [worker.model_dump(mode="json") for worker in node.workers()],
        }
    )


async def queue_depths(node: Node) -> dict[str, int]:
    store = node.store
    jobs = [keys.job(job.decode()) for job in await store.call("ZRANGE", keys.PLAYING, 0, -1)]
    streams = [keys.JOB_QUEUE, *(key for job in jobs for key in (job.shards, job.played))]
    runs, *lengths = await asyncio.gather(*(store.call("XLEN", key) for key in streams))
    return {
        "runs": runs,
        "shards": sum(lengths[::2]),
        "questions": sum(worker.details["questions"] for worker in node.workers("env")),
        "outcomes": sum(lengths[1::2]),
    }


def _role(role: str, workers: Sequence[Worker]) -> dict[str, Any]:
    """`busy` is the share of its workers' time that the role's stages take."""
    rates = [item for worker in workers for item in worker.rates.items()]
    busy = sum(rate for name, rate in rates if name.startswith(role) and name.endswith("_seconds"))
    return {"workers": len(workers), "busy": min(1.0, busy / max(1, len(workers)))}


def _bottleneck(roles: dict[str, dict[str, Any]], queues: dict[str, int]) -> str:
    needed = ["grader", "env", *(["policy"] if queues["questions"] else [])]
    absent = [role for role in needed if not roles[role]["workers"]]
    return absent[0] if absent else max(("env", "policy", "grader"), key=lambda r: roles[r]["busy"])
