"""Stored policies: their records, their names and their weights."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import BinaryIO

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.archive import ArchivedFile
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.policies import StoredPolicy
from scrimmage.shared.contracts.uploads import upload_lost
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.store import keys
from scrimmage.shared.store.archive.client import ArchiveClient

_SCRIPTS = Scripts(__file__)
SHORTEST_ID_PREFIX = 8
UPLOAD_SECONDS = 600
STAGED_PIECE_BYTES = 2**20


class PolicyStore:
    def __init__(self, node: Node) -> None:
        self._redis, self._archive = node.store, ArchiveClient(node)

    async def add(self, policy: StoredPolicy, weights: BinaryIO) -> None:
        """If the same policy was stored before, its earlier record stays, with the new notes."""
        policy_id, staged = policy.info.id, keys.upload(secrets.token_hex(8))
        if not await self.has(policy_id):
            await self._stage(staged, weights, policy.size)
        used = [keys.POLICIES, keys.weights(policy_id), *staged, keys.ARCHIVE, keys.ARCHIVE_PENDING]
        outcome = await _SCRIPTS.run(
            self._redis, "add_policy", used, policy_id, wire.dump(policy), policy.size
        )
        if outcome < 0:
            raise upload_lost()
        if outcome:
            return
        earlier = await self.get(policy_id)
        if earlier.info.notes != policy.info.notes:
            info = policy.info.model_copy(update={"step": earlier.info.step})
            revised = earlier.model_copy(update={"info": info})
            await self._redis.call("HSET", keys.POLICIES, policy_id, wire.dump(revised))

    async def has(self, policy_id: str) -> bool:
        return bool(await self._redis.call("HEXISTS", keys.POLICIES, policy_id))

    async def name(self, name: str, policy_id: str) -> None:
        """Let `name` stand for this policy from now on."""
        await self._redis.call("HSET", keys.POLICY_NAMES, name, policy_id)

    async def names(self) -> dict[str, str]:
        flat = [text.decode() for text in await self._redis.call("HGETALL", keys.POLICY_NAMES)]
        return dict(zip(flat[::2], flat[1::2], strict=True))

    async def all(self) -> list[StoredPolicy]:
        records = await self._redis.call("HVALS", keys.POLICIES)
        return sorted((wire.load(StoredPolicy, data) for data in records), key=lambda p: p.created)

    async def get(self, reference: str, also_known: Sequence[str] = ()) -> StoredPolicy:
        """A policy by its id, its name, or the start of its id."""
        record, named = await asyncio.gather(
            self._redis.call("HGET", keys.POLICIES, reference),
            self._redis.call("HGET", keys.POLICY_NAMES, reference),
        )
        if not record and (policy_id := named or await self._complete(reference)):
            record = await self._redis.call("HGET", keys.POLICIES, policy_id)
        if record:
            return wire.load(StoredPolicy, record)
        near = suggest(reference, [*also_known, *await self.names()])
        advice = near or " `scrimmage policies` lists the stored ones."
        raise ScrimmageError("unknown_policy", f"There is no policy {reference!r}.{advice}", 404)

    async def weights(self, policy_id: str) -> bytes:
        async with self._redis.connection() as bulk:
            reply = await bulk.call("GET", keys.weights(policy_id))
        if reply is not None:
            return reply
        if file := await self._redis.call("HGET", keys.POLICY_FILES, policy_id):
            return await self._archive.read(wire.load(ArchivedFile, file))
        raise ScrimmageError("unknown_policy", f"Policy {policy_id} is no longer stored.", 404)

    async def delete(self, policy_ids: Sequence[str]) -> None:
        for policy_id in policy_ids:
            used = [keys.POLICIES, keys.POLICY_NAMES, keys.POLICY_FILES, keys.weights(policy_id)]
            await _SCRIPTS.run(self._redis, "delete_policy", [*used, keys.ARCHIVE_TRASH], policy_id)
        await self._archive.empty_trash()

    async def _stage(self, staged: keys.UploadKeys, weights: BinaryIO, size: int) -> None:
        try:
            async with self._redis.connection() as bulk:
                for offset in range(0, size, STAGED_PIECE_BYTES):
                    piece = (offset, weights.read(STAGED_PIECE_BYTES), size, UPLOAD_SECONDS)
                    if not await _SCRIPTS.run(bulk, "stage_weights", staged, *piece):
                        raise upload_lost()
        except BaseException:
            self._redis.send("UNLINK", *staged)
            raise

    async def _complete(self, prefix: str) -> bytes | None:
        if len(prefix) < SHORTEST_ID_PREFIX:
            return None
        ids = await self._redis.call("HKEYS", keys.POLICIES)
        matches = [policy_id for policy_id in ids if policy_id.startswith(prefix.encode())]
        return matches[0] if len(matches) == 1 else None
