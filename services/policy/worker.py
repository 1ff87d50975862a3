"""The policy role: answers inference requests from the bus, and reads uploaded checkpoints."""

import asyncio
import time
from contextlib import aclosing
from weakref import WeakValueDictionary

from scrimmage.services.policy.engines.devices import (
    describe_device,
    load_network,
    require_device,
    torch_device,
)
from scrimmage.services.policy.uploads import UploadReader
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.calls import Infer
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.messages.uploads import ReadCheckpoint
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.networks.batching import PendingRequest
from scrimmage.shared.networks.cache import NetworkCache
from scrimmage.shared.networks.loaders.installed import installed
from scrimmage.shared.networks.runner import NetworkRunner
from scrimmage.shared.runtime.attempts import Attempts
from scrimmage.shared.runtime.inference import InferenceQueue, mark_served
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.rpc import Ticket, send_reply
from scrimmage.shared.runtime.scheduler import SHORT_SECONDS, Share, current_share
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import Tasks, forever, retry_unavailable, run_until_first
from scrimmage.shared.runtime.this_machine import this_machine
from scrimmage.shared.store.policies import PolicyStore

MERGE_SECONDS = 0.002
"""How much work to take from the bus at once: small requests merge, large ones are shared out."""
MAX_MERGED = 256


class PolicyWorker:
    def __init__(self, node: Node, device: str) -> None:
        require_device(device)
        self._node = node
        self._device = describe_device(device)
        self._policies = PolicyStore(node)
        self._cache = NetworkCache(
            self._policies.weights,
            settings().network_cache_bytes,
            lambda weights: load_network(weights, device),
        )
        self.networks = NetworkRunner(self._cache, node.meters, settings().call_seconds)
        self._attempts = Attempts(node, Role.policy)
        self._shares: WeakValueDictionary[str, Share] = WeakValueDictionary()
        """Slow requests take turns by their first policy."""
        self._apart: set[Ticket | None] = set()
        self._tasks = Tasks()
        self._count = 1
        self._backlog: list[tuple[Ticket | None, PendingRequest]] = []
        """Requests for loaders' models, which are merged while the last such pass runs."""
        self._has_backlog = asyncio.Event()
        node.reporters.append(
            lambda: WorkerDetails(
                device=device,
                machine=this_machine().host_key,
                networks={"loaded": len(self._cache), "bytes": self._cache.nbytes},
                loaders=sorted({loader.name for loader in installed()}),
            )
        )
        node.rpc.handle(ReadCheckpoint, UploadReader(node, self._cache, torch_device(device)).read)

    async def serve(self) -> None:
        try:
            # Env workers must know of this device before it gives any reply.
            await retry_unavailable(self._mark_served)
            async with aclosing(InferenceQueue(self._node.bus, self._device)) as queue:
                await run_until_first(
                    forever(lambda: self._answer_next(queue)),
                    forever(self._answer_backlog),
                    forever(self._announce),
                )
        finally:
            await self._tasks.cancel()

    async def _announce(self) -> None:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        await self._mark_served()

    async def _mark_served(self) -> None:
        await mark_served(self._node.bus, self._device, 3 * HEARTBEAT_SECONDS)

    async def _answer_next(self, queue: InferenceQueue) -> None:
        self._cache.drop_idle_populations()
        ready = []
        for ticket, request, repeated in await queue.take(self._count):
            if ticket in self._apart:
                continue  # Its first copy is being answered.
            seconds = self.networks.seconds(request)
            is_known = not repeated and seconds is not None
            if is_known and self._cache.any_waits(request.policies):
                self._apart.add(ticket)
                self._backlog.append((ticket, PendingRequest(request)))
                self._has_backlog.set()
            elif not repeated and seconds is not None and seconds < SHORT_SECONDS:
                ready.append((ticket, PendingRequest(request)))
            else:
                self._apart.add(ticket)
                self._tasks.start(self._answer_apart(ticket, PendingRequest(request), repeated))
        if ready:
            began = time.perf_counter()
            await self._answer(ready)
            each = (time.perf_counter() - began) / len(ready)
            self._count = max(1, min(int(MERGE_SECONDS / each), MAX_MERGED))

    async def _answer_backlog(self) -> None:
        """Answer the requests that were set aside, in a task of their own: a model may hang."""
        await self._has_backlog.wait()
        self._has_backlog.clear()
        calls = self._backlog
        self._backlog = []
        try:
            await self._answer(calls)
        finally:
            self._apart.difference_update(ticket for ticket, _ in calls)

    async def _answer_apart(
        self, ticket: Ticket | None, pending: PendingRequest, repeated: bool
    ) -> None:
        """Answer a request for which the others must not wait."""
        share = self._shares.setdefault(pending.request.policies[0], Share(self._node.scheduler))
        share.thread_seconds = self.networks.seconds(pending.request) or 0.0
        current_share.set(share)
        subject = f"{ticket.process_id}:{ticket.number}" if ticket else ""
        try:
            if not repeated:
                await self._answer([(ticket, pending)])
            elif not await self._attempts.is_taken(subject):
                # It may have come again because it killed a worker.
                async with self._attempts.of(subject):
                    await self._answer([(ticket, pending)])
        except Unavailable:
            pass  # It will come again.
        except ScrimmageError as error:
            networks = ", ".join(pending.request.policies[:3])
            send_reply(self._node.bus, ticket, error.reworded(f"Policy {networks}: {error}"))
        finally:
            self._apart.discard(ticket)

    async def _answer(self, calls: list[tuple[Ticket | None, PendingRequest]]) -> None:
        await self.networks.answer([pending for _, pending in calls])
        for ticket, pending in calls:
            # If the store is out of reach, send no reply, so that the request comes again.
            if not isinstance(pending.error, Unavailable):
                send_reply(
                    self._node.bus, ticket, pending.error or pending.reply, Infer.published_bytes
                )
