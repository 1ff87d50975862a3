"""The policy role: answer questions from the bus, and read uploaded checkpoints."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Any

from redis.exceptions import ResponseError

from scrimmage.services.policy import batching
from scrimmage.services.policy.batching import PassKey, PendingRequest, RequestRows
from scrimmage.services.policy.cache import LoadedPolicy, NetworkCache
from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.services.policy.engines.devices import require_device
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages import InferenceRequest
from scrimmage.shared.contracts.policies import ReadOptions
from scrimmage.shared.runtime.connection import Command, Connection
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.redis_client import BLOCK_MILLISECONDS, entries_of
from scrimmage.shared.runtime.rpc import Rpc, Ticket
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import Tasks, forever, run_until_first
from scrimmage.shared.store import keys
from scrimmage.shared.store.policies import PolicyStore, StoredPolicy

MERGE_SECONDS = 0.002
"""How much work to take from the bus at once: small questions merge, large ones are shared out."""
MAX_MERGED = 256
INLINE_SECONDS = 0.05
"""Longer passes run in a thread, so that heartbeats and other roles in the process go on."""
STALE_SECONDS = 300
READER = "policy"
"""One consumer name serves all workers: questions are not acknowledged, but asked again."""


class PolicyWorker:
    def __init__(self, node: Node, device: str) -> None:
        require_device(device)
        self._node = node
        self._policies = PolicyStore(node.store)
        self._cache = NetworkCache(self._policies, device, settings().network_cache_bytes)
        self._mail = Rpc(node.bus, node.id)
        self._tasks = Tasks()
        self._reads = asyncio.Semaphore(2)
        self._count = 1
        self._taken: list[bytes] = []
        self._row_seconds: dict[str, float] = {}
        """What a row cost in each policy's last pass."""
        node.details["device"] = lambda: device
        node.details["networks"] = lambda: {"loaded": len(self._cache), "bytes": self._cache.nbytes}
        node.mail.handle("read_checkpoint", self._read_checkpoint)

    async def serve(self) -> None:
        try:
            async with self._node.bus.connection() as reader:
                await run_until_first(
                    forever(lambda: self._answer_some(reader)), forever(self._announce)
                )
        finally:
            await self._tasks.cancel()

    async def _announce(self) -> None:
        await self._node.bus.call("SET", keys.SERVED, 1, "PX", int(3000 * HEARTBEAT_SECONDS))
        await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _take(self, reader: Connection) -> list[tuple[Ticket, PendingRequest]]:
        stream = keys.OBSERVATIONS
        # With nothing else to delete, drop what a worker took and did not live to delete.
        stale = int((time.time() - STALE_SECONDS) * 1000)
        tidy: Command = (
            ("XDEL", stream, *self._taken) if self._taken else ("XTRIM", stream, "MINID", stale)
        )
        group = ("GROUP", keys.GROUP, READER, "NOACK", "COUNT", self._count)
        read = ("XREADGROUP", *group, "BLOCK", BLOCK_MILLISECONDS, "STREAMS", stream, ">")
        _, reply = await reader.exchange([tidy, read])
        self._taken = []
        if isinstance(reply, ResponseError):  # The bus is new, or was wiped.
            await reader.exchange([("XGROUP", "CREATE", stream, keys.GROUP, 0, "MKSTREAM")])
            return []
        entries = entries_of(reply)
        self._taken = [entry for entry, _ in entries]
        return [
            (Ticket(*wire.unpack(ticket)), PendingRequest(wire.load(InferenceRequest, question)))
            for _, (_, ticket, _, question) in entries
        ]

    async def _answer_some(self, reader: Connection) -> None:
        self._cache.drop_idle_populations()
        ready = []
        for ticket, sheet in await self._take(reader):
            if all(self._cache.peek(policy) is not None for policy in sheet.request.policies):
                ready.append((ticket, sheet))
            else:
                self._tasks.start(self._answer([(ticket, sheet)]))
        if ready:
            began = time.perf_counter()
            await self._answer(ready)
            each = (time.perf_counter() - began) / len(ready)
            self._count = max(1, min(int(MERGE_SECONDS / each), MAX_MERGED))

    async def _answer(self, asked: list[tuple[Ticket, PendingRequest]]) -> None:
        for key, parts in batching.passes_of([sheet for _, sheet in asked]).items():
            try:
                network = await self._cache.get(key.policy, key.kind)
            except Exception as error:
                batching.fail(key, parts, error)
            else:
                await self._forward(network, key, parts)
        for ticket, sheet in asked:
            # With the store away, say nothing: the question will come again.
            if not isinstance(sheet.error, Unavailable):
                self._mail.reply(ticket, sheet.error or sheet.reply)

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

    async def _read_checkpoint(
        self, upload: str, options: dict[str, Any], source: str | None
    ) -> StoredPolicy:
        async with self._reads:
            data, normalization = await self._policies.read_upload(upload)
            info, weights = await asyncio.to_thread(
                read_checkpoint, data, ReadOptions(**options), normalization
            )
            created = datetime.now(UTC).isoformat()
            policy = StoredPolicy(info=info, source=source, size=len(weights), created=created)
            await self._policies.add(policy, weights)
            return policy
