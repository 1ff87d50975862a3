"""What a route's handler may use."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from scrimmage.services.gateway.sessions import Sessions
from scrimmage.services.gateway.uploads import UploadReceiver
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.cluster.directory import ClusterDirectory
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.notifier import JobNotifier
from scrimmage.shared.store.jobs.records import JobStore
from scrimmage.shared.store.leagues.records import LeagueStore
from scrimmage.shared.store.policies import PolicyStore
from scrimmage.shared.store.results import ResultLog


class Context:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.jobs = JobStore(node)
        self.results = ResultLog(node)
        self.policies = PolicyStore(node)
        self.leagues = LeagueStore(node.store)
        self.catalogs = ClusterDirectory(node)
        self.admission = Admission(self.catalogs)
        self.uploads = UploadReceiver(node)
        self.sessions = Sessions(node, self.catalogs)
        self.notifier = JobNotifier(node.store, Role.gateway)
        self.subscribers: set[asyncio.Task[object]] = set()
        """The handlers of open event streams. They have a limit, and are cancelled at shutdown."""
        self.sockets: set[asyncio.Task[object]] = set()
        """The handlers of open WebSockets, which are also cancelled at shutdown."""


CONTEXT = web.AppKey("context", Context)


def context(request: web.Request) -> Context:
    return request.config_dict[CONTEXT]


@contextmanager
def listed_in(handlers: set[asyncio.Task[object]]) -> Iterator[None]:
    """Count the running handler among `subscribers` or `sockets`."""
    handler = asyncio.current_task()
    assert handler
    handlers.add(handler)
    try:
        yield
    finally:
        handlers.discard(handler)
