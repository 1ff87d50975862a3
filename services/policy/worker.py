"""The policy role: answers inference requests from the bus, and reads uploaded checkpoints."""

import asyncio
import time
from contextlib import aclosing
from datetime import UTC, datetime

from scrimmage.services.policy import batching
from scrimmage.services.policy.batching import PassKey, PendingRequest, RequestRows
from scrimmage.services.policy.cache import LoadedPolicy, NetworkCache
from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.services.policy.engines.devices import require_device
from scrimmage.shared.contracts.calls import ReadCheckpoint
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.heartbeats import WorkerDetails
from scrimmage.shared.contracts.policies import StoredPolicy
from scrimmage.shared.runtime.inference import InferenceQueue, mark_served
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.rpc import Ticket, send_reply
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import Tasks, forever, run_until_first
from scrimmage.shared.store.policies import PolicyStore

MERGE_SECONDS = 0.002
"""How much work to take from the bus at once: small requests merge, large ones are shared out."""
MAX_MERGED = 256
INLINE_SECONDS = 0.05
"""Longer passes run in a thread, so that heartbeats and other roles in the process go on."""


class PolicyWorker:
    def __init__(self, node: Node, device: str) -> None:
        require_device(device)
        self._node = node
        self._policies = PolicyStore(node.store)
        self._cache = NetworkCache(self._policies, device, settings().network_cache_bytes)
        self._tasks = Tasks()
        self._reads = asyncio.Semaphore(2)
        self._count = 1
        self._row_seconds: dict[str, float] = {}
        """What a row cost in each policy's last pass."""
        node.reporters.append(
            lambda: WorkerDetails(
                device=device, networks={"loaded": len(self._cache), "bytes": self._cache.nbytes}
            )
        )
        node.rpc.handle(ReadCheckpoint, self._read_checkpoint)

    async def serve(self) -> None:
        try:
            async with aclosing(InferenceQueue(self._node.bus)) as queue:
                await run_until_first(
                    forever(lambda: self._answer_next(queue)), forever(self._announce)
                )
        finally:
            await self._tasks.cancel()

    async def _announce(self) -> None:
        await mark_served(self._node.bus, 3 * HEARTBEAT_SECONDS)
        await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _answer_next(self, queue: InferenceQueue) -> None:
        self._cache.drop_idle_populations()
        ready = []
        for ticket, request in await queue.take(self._count):
            if all(self._cache.peek(policy) is not None for policy in request.policies):
                ready.append((ticket, PendingRequest(request)))
            else:
                self._tasks.start(self._answer([(ticket, PendingRequest(request))]))
        if ready:
            began = time.perf_counter()
            await self._answer(ready)
            each = (time.perf_counter() - began) / len(ready)
            self._count = max(1, min(int(MERGE_SECONDS / each), MAX_MERGED))

    async def _answer(self, calls: list[tuple[Ticket | None, PendingRequest]]) -> None:
        for key, parts in batching.passes_of([pending for _, pending in calls]).items():
            try:
                network = await self._cache.get(key.policy, key.kind)
            except Exception as error:
                batching.fail(key, parts, error)
            else:
                await self._forward(network, key, parts)
        for ticket, pending in calls:
            # If the store is out of reach, send no reply, so that the request comes again.
            if not isinstance(pending.error, Unavailable):
                send_reply(self._node.bus, ticket, pending.error or pending.reply)

    async def _forward(self, network: LoadedPolicy, key: PassKey, parts: list[RequestRows]) -> None:
        def timed() -> float:
            began = time.thread_time()
            with self._node.meters.timing("policy.forward"):
                batching.forward(network, key, parts)
            return time.thread_time() - began

        rows = sum(part.rows.stop - part.rows.start for part in parts)
        if self._row_seconds.get(key.policy, INLINE_SECONDS) * rows < INLINE_SECONDS:
            self._row_seconds[key.policy] = timed() / rows
        else:
            if len(self._row_seconds) > 2 * len(self._cache):
                self._row_seconds.clear()
            self._row_seconds[key.policy] = await asyncio.to_thread(timed) / rows
        self._node.meters.count("policy.rows", rows)
        self._node.meters.count("policy.passes")

    async def _read_checkpoint(self, call: ReadCheckpoint) -> StoredPolicy:
        async with self._reads:
            data, normalization = await self._policies.read_upload(call.upload_id)
            info, weights = await asyncio.to_thread(
                read_checkpoint, data, call.options, normalization
            )
            created = datetime.now(UTC).isoformat()
            policy = StoredPolicy(info=info, source=call.source, size=len(weights), created=created)
            await self._policies.add(policy, weights)
            return policy
