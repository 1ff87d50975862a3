"""Calls to the policy worker that serves a language model."""

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.calls import Call, Reply
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.heartbeats import serving_model
from scrimmage.shared.runtime.node import Node


async def call_model(node: Node, name: str, call: Call[Reply]) -> Reply:
    """Call the first worker that declares `name`.

    Every caller picks the same one, so its limit on requests is the whole service's, and a question
    that is asked twice meets itself there.
    """
    workers = await node.heartbeats.read(serving_model(name), most=1)
    if not workers:
        raise Unavailable("no_worker", f"No policy worker serves the model {name}.")
    return await node.call(workers[0].id, call)


async def require_declared(node: Node, name: str) -> None:
    await node.refresh_workers(Role.policy)
    workers = await node.require(Role.policy)
    declared = sorted({each for worker in workers for each in worker.details.get("models", ())})
    if name not in declared:
        known = f"The declared ones are {', '.join(declared)}" if declared else "None is declared"
        message = (
            f"There is no language model {name!r:.100}. {known}. Whoever starts the workers "
            "declares one with --model NAME=MODEL@BASE_URL."
        )
        raise ScrimmageError("unknown_model", message, 404)
