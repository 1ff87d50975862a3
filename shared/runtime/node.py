"""One process among the services: its connections, its heartbeat, and who else is alive."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import Record
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.rpc import Rpc
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import forever, run_until_first
from scrimmage.shared.store import keys

ROLES = ("gateway", "env", "policy", "grader")
HEARTBEAT_SECONDS = 1.0


class Worker(Record):
    """A heartbeat."""

    id: str
    roles: tuple[str, ...]
    host: str
    pid: int
    bus: str
    totals: dict[str, float]
    rates: dict[str, float]
    details: dict[str, Any]
    """What its roles report of themselves."""


class Node:
    def __init__(self, roles: Sequence[str], store_url: str, bus_url: str | None = None) -> None:
        self.id = secrets.token_hex(6)
        self.roles = tuple(roles)
        self.store = RedisClient(store_url)
        self.bus = RedisClient(bus_url or store_url)
        self.mail = Rpc(self.store, self.id)
        self.meters = Meters()
        self.details: dict[str, Callable[[], Any]] = {}
        """Each is called for every heartbeat."""
        self._workers: list[Worker] = []

    def workers(self, role: str | None = None) -> list[Worker]:
        """Who was alive at the last look, which is at most a heartbeat ago."""
        return [worker for worker in self._workers if role is None or role in worker.roles]

    async def refresh_workers(self, *heartbeat: Any) -> None:
        reports = await self.store.run("heartbeat", [keys.WORKERS], *heartbeat)
        self._workers = sorted((wire.load(Worker, r) for r in reports), key=lambda w: w.id)

    async def require(self, role: str) -> list[Worker]:
        """The live workers of a role, of which there must be one."""
        if not self.workers(role):
            await self.refresh_workers()
        if not (workers := self.workers(role)):
            raise Unavailable("no_worker", no_worker(role))
        return workers

    async def call(self, worker: str, method: str, arguments: dict[str, Any]) -> Any:
        """Call a handler of a worker's mailbox, for as long as that worker lives.

        The call is sent again, with back-off, in case the store lost it or its reply.
        """
        with self.mail.expect() as (ticket, reply):
            waited, resend_at = 0.0, 0.0
            if not self._sees(worker):
                await self.refresh_workers()
            while self._sees(worker):
                if waited >= resend_at:
                    await self.mail.post(worker, method, ticket, arguments)
                    resend_at = waited * 2 + 3 * HEARTBEAT_SECONDS
                await asyncio.wait([reply], timeout=HEARTBEAT_SECONDS)
                if reply.done():
                    return reply.result()
                waited += HEARTBEAT_SECONDS
                await self.refresh_workers()
        raise Unavailable("worker_lost", "The worker stopped before it answered.")

    async def call_any(
        self,
        role: str,
        method: str,
        arguments: dict[str, Any],
        choose: Callable[[Worker], bool] = lambda worker: True,
    ) -> Any:
        """Call a worker of `role` that suits `choose`, and another if that one stops."""
        while suitable := [worker for worker in await self.require(role) if choose(worker)]:
            try:
                return await self.call(secrets.choice(suitable).id, method, arguments)
            except Unavailable as error:
                if error.code != "worker_lost":
                    raise
        raise Unavailable("no_worker", f"No {role} worker that can do this is running.")

    async def serve(self, health_file: Path | None = None) -> None:
        """Beat and read mail until cancelled. `health_file` is touched at each heartbeat."""

        async def beat() -> None:
            lifetime = max(settings().lease_seconds, 3 * HEARTBEAT_SECONDS)
            await self.refresh_workers(self.id, lifetime, wire.dump(self._report()))
            if health_file:
                health_file.touch()
            await asyncio.sleep(HEARTBEAT_SECONDS)

        try:
            await run_until_first(forever(beat), self.mail.serve())
        finally:
            self.store.send("HDEL", keys.WORKERS, self.id)

    async def close(self) -> None:
        await self.store.close()
        await self.bus.close()

    def _sees(self, worker: str) -> bool:
        return any(worker == other.id for other in self._workers)

    def _report(self) -> Worker:
        return Worker(
            id=self.id,
            roles=self.roles,
            host=socket.gethostname(),
            pid=os.getpid(),
            bus=str(self.bus),
            totals=dict(self.meters.totals),
            rates=self.meters.rates(),
            details={name: report() for name, report in self.details.items()},
        )


def no_worker(role: str) -> str:
    return f"No {role} worker is running. Start one with `scrimmage serve {role}`."
