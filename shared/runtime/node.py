"""One process among the services: its connections, its heartbeat, and who else is alive."""

import asyncio
import math
import os
import secrets
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from redis.exceptions import ResponseError

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.calls import Call, Reply
from scrimmage.shared.contracts.messages.heartbeats import Worker, WorkerDetails
from scrimmage.shared.contracts.roles import Role, StartedBy
from scrimmage.shared.runtime.heartbeats import Heartbeats, groups_of
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.rpc import Rpc
from scrimmage.shared.runtime.scheduler import Scheduler
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import RETRY_SECONDS, forever, run_until_first

HEARTBEAT_SECONDS = 1.0
WORKER_LOST = "worker_lost"
CALL_ATTEMPTS = 3
"""If this many workers die during one call, the call is blamed."""
WATCHING_ROLES = frozenset({Role.gateway, Role.grader})
"""These roles read every heartbeat each second. The others, which are many, read only on demand."""


class Node:
    def __init__(self, roles: Sequence[str], store_url: str, bus_url: str | None = None) -> None:
        self.id = secrets.token_hex(6)
        self.roles = tuple(map(Role, roles))
        self.store = RedisClient(store_url)
        self.bus = RedisClient(bus_url or store_url)
        self.rpc = Rpc(self.store, self.id)
        self.heartbeats = Heartbeats(self.store, self.id)
        self.meters = Meters()
        self.scheduler = Scheduler()
        self.archive_reads = asyncio.Semaphore(2)
        """Redis drops a subscriber for whom too many large replies wait."""
        self.reporters: list[Callable[[], WorkerDetails]] = []
        """Each adds its fields to every heartbeat."""
        self.store_fault: str | None = None
        """Why the store refused the last heartbeat, if it did."""
        self.env_workers = 0
        """How many env workers there were at the last heartbeat."""
        self._workers: dict[str, Worker] = {}
        self._refreshed: dict[Role, float] = {}
        """When `require` last read each role's heartbeats."""
        self._calls: Counter[str] = Counter()
        """By role: the calls that wait for a worker to start, or for its reply."""
        self._store_disk_was_full = False
        self._watches_all = bool(WATCHING_ROLES.intersection(self.roles))

    def workers(self, role: Role | None = None) -> list[Worker]:
        """The live workers, as of the last refresh. `WATCHING_ROLES` refresh at each heartbeat."""
        return [worker for worker in self._workers.values() if role is None or role in worker.roles]

    async def refresh_workers(self, group: str | None = None) -> None:
        """Read a group's heartbeats, or all, and fail the calls that can no longer be answered."""
        try:
            found = await self.heartbeats.read(group)
        except Unavailable as error:
            self.rpc.fail_calls(error)
            raise
        others = [each for each in self.workers() if group and group not in groups_of(each)]
        workers = sorted([*others, *found], key=lambda worker: worker.id)
        self._workers = {worker.id: worker for worker in workers}
        self.rpc.fail_calls(_worker_lost(), except_to=self._workers)

    async def require(self, role: Role) -> list[Worker]:
        """The live workers of a role, of which there must be one. It may wait for one to start."""
        age = time.monotonic() - self._refreshed.get(role, -math.inf)
        is_current = self._watches_all or age < HEARTBEAT_SECONDS
        if not (is_current and self.workers(role)):
            await self.refresh_workers(role)
            self._refreshed[role] = time.monotonic()
        deadline = time.monotonic() + settings().worker_start_seconds
        while not self.workers(role) and time.monotonic() < deadline:
            with self._calling(role):
                await asyncio.sleep(RETRY_SECONDS)
                await self.refresh_workers(role)
        if not (workers := self.workers(role)):
            raise Unavailable("no_worker", no_worker(role))
        return workers

    async def call(self, worker: str, call: Call[Reply]) -> Reply:
        """Wait for a worker's reply, up to a deadline, while it lives and the store is in reach."""
        if worker not in self._workers:
            await self.refresh_workers(worker)
        if worker not in self._workers:
            raise _worker_lost()
        return await self.rpc.call(worker, call, settings().call_seconds)

    async def call_any(
        self, role: Role, call: Call[Reply], choose: Callable[[Worker], bool] = lambda worker: True
    ) -> Reply:
        """Call a worker of `role` that suits `choose`, and another if that one stops."""
        deaths = 0
        while suitable := [worker for worker in await self.require(role) if choose(worker)]:
            try:
                with self._calling(role):
                    return await self.call(secrets.choice(suitable).id, call)
            except Unavailable as error:
                if error.code != WORKER_LOST:
                    raise
                if (deaths := deaths + 1) == CALL_ATTEMPTS:
                    raise workers_died(role, deaths) from None
        raise Unavailable("no_worker", f"No {role} worker that can do this is running.")

    async def serve(self, health_file: Path | None = None) -> None:
        """Send heartbeats and answer calls. `health_file` is touched at each heartbeat."""

        async def beat() -> None:
            lifetime = heartbeat_lifetime()
            try:
                self.env_workers = await self.heartbeats.write(self._report(), lifetime)
                await self._watch_workers()
                if self._store_disk_was_full and self._watches_all:
                    await self._rewrite_store_file()
            except Unavailable as error:
                self._store_disk_was_full |= error.code == "disk_full"
                self.rpc.fail_calls(error)
                self.store_fault = error.message
                raise
            self.store_fault = None
            if health_file:
                health_file.touch()
            await asyncio.sleep(HEARTBEAT_SECONDS)

        try:
            await run_until_first(forever(beat), self.rpc.serve())
        finally:
            self.heartbeats.withdraw()

    async def close(self) -> None:
        await self.store.close()
        await self.bus.close()

    @contextmanager
    def _calling(self, role: Role) -> Iterator[None]:
        """Heartbeats carry the count to an autoscaler, which must start or keep a worker."""
        self._calls[role.value] += 1
        try:
            yield
        finally:
            self._calls[role.value] -= 1

    async def _watch_workers(self) -> None:
        """Every process must at least notice the death of a worker whose reply it waits for."""
        if self._watches_all:
            await self.refresh_workers()
        else:
            for worker in self.rpc.callees():
                await self.refresh_workers(worker)

    async def _rewrite_store_file(self) -> None:
        """Have Redis write its append-only file anew from memory, after its disk was full.

        A full disk can leave zeros in that file, and Redis then miscounts its length. A second
        full disk would make Redis cut off commands that it had already written.
        """
        with suppress(ResponseError):  # Another process has asked first, or the server forbids it.
            if b"aof_enabled:1" in await self.store.call("INFO", "persistence"):
                await self.store.call("BGREWRITEAOF")
        self._store_disk_was_full = False

    def _report(self) -> Worker:
        details = WorkerDetails(calls=dict(+self._calls))
        for report in self.reporters:
            details |= report()
        return Worker(
            id=self.id,
            roles=self.roles,
            host=socket.gethostname(),
            pid=os.getpid(),
            bus=str(self.bus),
            totals=dict(self.meters.totals),
            rates=self.meters.rates(),
            details=details,
        )


def heartbeat_lifetime() -> float:
    """How many seconds after its last heartbeat a worker counts as dead."""
    return max(settings().lease_seconds, 3 * HEARTBEAT_SECONDS)


def no_worker(role: Role) -> str:
    cure = "It is being restarted. If it stays down, its log in the data folder says why."
    if command := scaling_command(role, 1):
        cure = f"Start one with `{command}`."
    return f"No {role} worker is running. {cure}"


def scaling_command(role: Role, workers: int) -> str | None:
    """What starts one more worker, to make so many. None where a supervisor starts them."""
    return {
        StartedBy.SERVE: f"scrimmage serve {role} --redis URL",
        StartedBy.KUBERNETES: f"kubectl scale -n scrimmage deployment/{role} --replicas {workers}",
        StartedBy.COMPOSE: f"docker compose up --detach --scale {role}={workers}",
    }.get(settings().started_by)


def workers_died(role: Role, times: int) -> ScrimmageError:
    message = (
        f"{role.title()} workers died {times} times in a row while they worked on this. It "
        "probably needs more memory than they have: see their logs, and the kernel's."
    )
    return ScrimmageError("workers_died", message, 500)


def _worker_lost() -> Unavailable:
    return Unavailable(WORKER_LOST, "The worker stopped before it answered.")
