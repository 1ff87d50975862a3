"""Stored policies: their records, their names and their weights."""

import asyncio
from collections.abc import Sequence

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import Record
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.policies import PolicyInfo
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys

SHORTEST_ID_PREFIX = 8


class StoredPolicy(Record):
    info: PolicyInfo
    source: str | None
    """The file that it was first read from, as its uploader called it."""
    size: int
    created: str


class PolicyStore:
    def __init__(self, store: RedisClient) -> None:
        self._store = store

    async def add(self, policy: StoredPolicy, weights: bytes) -> None:
        """If the same policy was stored before, its earlier record stays, with the new notes."""
        policy_id = policy.info.id
        async with self._store.connection() as bulk:
            await bulk.call("SET", keys.weights(policy_id), weights, "NX")
            if await bulk.call("HSETNX", keys.POLICIES, policy_id, wire.dump(policy)):
                return
        earlier = await self.get(policy_id)
        if earlier.info.notes != policy.info.notes:
            info = policy.info.model_copy(update={"step": earlier.info.step})
            revised = earlier.model_copy(update={"info": info})
            await self._store.call("HSET", keys.POLICIES, policy_id, wire.dump(revised))

    async def name(self, name: str, policy_id: str) -> None:
        """Let `name` stand for this policy from now on."""
        await self._store.call("HSET", keys.POLICY_NAMES, name, policy_id)

    async def names(self) -> dict[str, str]:
        flat = [text.decode() for text in await self._store.call("HGETALL", keys.POLICY_NAMES)]
        return dict(zip(flat[::2], flat[1::2], strict=True))

    async def all(self) -> list[StoredPolicy]:
        records = await self._store.call("HVALS", keys.POLICIES)
        return sorted((wire.load(StoredPolicy, data) for data in records), key=lambda p: p.created)

    async def get(self, reference: str, also_known: Sequence[str] = ()) -> StoredPolicy:
        """A policy by its id, its name, or the start of its id."""
        record, named = await asyncio.gather(
            self._store.call("HGET", keys.POLICIES, reference),
            self._store.call("HGET", keys.POLICY_NAMES, reference),
        )
        if not record and (policy_id := named or await self._complete(reference)):
            record = await self._store.call("HGET", keys.POLICIES, policy_id)
        if record:
            return wire.load(StoredPolicy, record)
        near = suggest(reference, [*also_known, *await self.names()])
        advice = near or " `scrimmage policies` lists the stored ones."
        raise ScrimmageError("unknown_policy", f"There is no policy {reference!r}.{advice}", 404)

    async def weights(self, policy_id: str) -> bytes:
        async with self._store.connection() as bulk:
            reply = await bulk.call("GET", keys.weights(policy_id))
        if reply is None:
            raise ScrimmageError("unknown_policy", f"Policy {policy_id} is no longer stored.", 404)
        return reply

    async def _complete(self, prefix: str) -> bytes | None:
        if len(prefix) < SHORTEST_ID_PREFIX:
            return None
        ids = await self._store.call("HKEYS", keys.POLICIES)
        matches = [policy_id for policy_id in ids if policy_id.startswith(prefix.encode())]
        return matches[0] if len(matches) == 1 else None
