"""The state of the services, for operators."""

import shlex
from typing import Any

from aiohttp import web

from scrimmage import __version__
from scrimmage.services.gateway import load
from scrimmage.services.gateway.bodies import reply
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts.results.services import Health, StatusDocument
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node, no_worker, scaling_command
from scrimmage.shared.runtime.settings import settings

routes = Routes()


@routes.add("GET", "/health", response=Health)
async def health(request: web.Request) -> web.Response:
    """Whether this gateway reaches the store."""
    await context(request).node.store.ping()
    return reply({"status": "healthy"})


@routes.add("GET", "/v1/status", response=StatusDocument)
async def status(request: web.Request) -> web.Response:
    """Workers by role, queue depths, steps a second, and the role that holds the others up."""
    node = context(request).node
    await node.refresh_workers()
    queues = {name: queue.length for name, queue in (await load.queues(node)).items()}
    roles: dict[Role, dict[str, Any]] = {
        role: {
            "workers": len(node.workers(role)),
            "busy": load.busy(node, role),
            "add_command": _add_command(node, role),
        }
        for role in Role
    }
    bottleneck = _bottleneck(roles, queues) if queues["runs"] else None
    return reply(
        {
            "version": __version__,
            "store": str(node.store),
            "started_by": settings().started_by,
            "steps_per_second": sum(w.rates.get("env.steps", 0) for w in node.workers()),
            "bottleneck": bottleneck,
            "advice": _advice(roles, bottleneck),
            "roles": roles,
            "queues": queues,
            "workers": [worker.model_dump(mode="json") for worker in node.workers()],
        }
    )


@routes.add("GET", "/metrics", produces=["text/plain"])
async def metrics(request: web.Request) -> web.Response:
    """Workers, queue lag, stage times and counters, in Prometheus's text format."""
    from scrimmage.services.gateway.metrics import exposition

    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=await exposition(context(request).node), headers=headers)


def _add_command(node: Node, role: Role) -> str | None:
    """The command that adds a worker of this role, if a user can add one.

    `up` already fills the cores with env and policy workers, but it starts only one grader.
    """
    command = scaling_command(role, len(node.workers(role)) + 1)
    if command or role is not Role.grader:
        return command
    # Any other store's address may need a password, which a reply must not show.
    is_own_socket = node.store.url.startswith("unix:///") and "?" not in node.store.url
    store = shlex.quote(node.store.url) if is_own_socket else "URL"
    return f"scrimmage serve grader --redis {store}"


def _bottleneck(roles: dict[Role, dict[str, Any]], queues: dict[str, int]) -> Role:
    needed = [Role.grader, Role.env, *([Role.policy] if queues["questions"] else [])]
    absent = [role for role in needed if not roles[role]["workers"]]
    busiest = max((Role.env, Role.policy, Role.grader), key=lambda role: roles[role]["busy"])
    return absent[0] if absent else busiest


def _advice(roles: dict[Role, dict[str, Any]], bottleneck: Role | None) -> list[str]:
    absent = [no_worker(role) for role in Role if not roles[role]["workers"]]
    if absent or not bottleneck:
        return absent
    cure = "There is a worker on each core already, unless `scrimmage up` was given fewer."
    if command := roles[bottleneck]["add_command"]:
        cure = f"Add a worker with `{command}`."
    return [f"The {bottleneck} role is the bottleneck. {cure}"]
