"""One process that hosts one or more roles."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import uvloop

from scrimmage.launcher.models import declared_models
from scrimmage.shared.runtime import logs
from scrimmage.shared.runtime.allocator import keep_freed_memory, use_one_heap
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import run_until_first

if TYPE_CHECKING:
    from scrimmage.services.env.environments.isolation.launching import LaunchedChild
    from scrimmage.services.policy.worker import PolicyWorker

log = logging.getLogger(__name__)

THREADS = 256
"""Threads mostly wait for foreign code, and one that hangs must not keep others waiting."""
MAX_DESCRIPTORS = 2**16


class Service(Protocol):
    async def serve(self) -> None: ...


@dataclass
class ServeOptions:
    roles: Sequence[str]
    store: str
    bus: str | None
    listener: socket.socket | None
    device: str
    plugins: Sequence[str]
    health_file: Path | None
    token: str | None
    serves_everyone: bool = False
    archive: str | None = None
    checks_archive: bool = True
    inference: str = "auto"
    models: Sequence[str] = ()


def serve(options: ServeOptions) -> NoReturn:
    """Work until SIGTERM or SIGINT, then hand all work back."""
    keep_freed_memory()
    raise_descriptor_limit()
    gc.disable()  # Imports make almost no garbage, so collecting would only slow the start.
    spare = _spare_child() if "env" in options.roles else None
    use_one_heap()  # The spare child keeps the default, since foreign code may have busy threads.
    uvloop.run(_serve(options, spare))


def _spare_child() -> "LaunchedChild | None":
    from scrimmage.services.env.environments.isolation.launching import fork_spare

    import_module("scrimmage.services.env.worker")  # The child then has the play loops too.
    return fork_spare()


def raise_descriptor_limit() -> None:
    """Allow more open files than the usual 1,024, which is too few for a gateway's streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MAX_DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _serve(options: ServeOptions, spare: "LaunchedChild | None") -> NoReturn:
    node = Node(options.roles, options.store, options.bus)
    logs.configure(node.id)
    await node.store.check()
    if {"env", "policy"} & {*options.roles}:
        await node.bus.check()
    services: dict[str, Any] = {}
    for name in sorted(options.roles, key=lambda name: name != "policy"):
        services[name] = _service(name, node, options, services.get("policy"), spare)
    roles: list[Service] = list(services.values())
    if options.models and "policy" in options.roles:
        roles.append(_model_players(node, options.models))
    if options.archive and "grader" in options.roles:
        roles.append(await _archiver(node, options.archive, options.checks_archive))
    # What has been imported lives for ever, and each full collection would walk all of it.
    gc.freeze()
    gc.enable()

    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, stop.set)
    log.info("Serving %s; the store is %s", " and ".join(options.roles), node.store)
    await run_until_first(
        stop.wait(), node.serve(options.health_file), *(role.serve() for role in roles)
    )
    await node.close()
    log.info("Stopped")
    sys.stderr.flush()
    os._exit(0)  # A thread that is deep in a search or in foreign code cannot be joined.


def _model_players(node: Node, declarations: Sequence[str]) -> Service:
    servers = declared_models(declarations)
    from scrimmage.services.policy.language_models.players import ModelPlayers

    return ModelPlayers(node, servers.values())


async def _archiver(node: Node, location: str, checks: bool) -> Service:
    from scrimmage.services.grader.archive.archiver import Archiver

    archiver = Archiver(node, location)
    if checks:
        await archiver.check()
    return archiver


def _service(
    name: str,
    node: Node,
    options: ServeOptions,
    policy: "PolicyWorker | None",
    spare: "LaunchedChild | None",
) -> Service:
    """One role's service. A role is imported only where it runs, which saves memory and time."""
    if name == "gateway":
        from scrimmage.services.gateway.app import Gateway

        assert options.listener
        return Gateway(node, options.listener, options.token, options.serves_everyone)
    if name == "env":
        from scrimmage.services.env.environments.catalog import Catalog
        from scrimmage.services.env.worker import EnvWorker

        catalog = Catalog(options.plugins, settings().workspace, spare)
        catalog.load()
        node.reporters.append(lambda: {"plugins": catalog.plugins})
        if options.inference != "auto":
            return EnvWorker(node, catalog)
        if options.device != "cpu":
            return EnvWorker(node, catalog, own_graphs=True)
        return EnvWorker(node, catalog, policy.networks if policy else None)
    if name == "policy":
        from scrimmage.services.policy.worker import PolicyWorker

        return PolicyWorker(node, options.device)
    from scrimmage.services.grader.worker import Grader

    return Grader(node)
