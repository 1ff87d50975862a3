"""Stored policies: their records, their names and their weights."""

import asyncio
import math
import re
import secrets
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.messages.archive import ArchivedFile
from scrimmage.shared.contracts.messages.uploads import upload_lost
from scrimmage.shared.contracts.policies.records import StoredPolicy
from scrimmage.shared.contracts.requests.deletions import LONGEST_HOLD_SECONDS
from scrimmage.shared.runtime.connection import REPLY_SECONDS, SLOWEST_BYTES_A_SECOND
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.store import keys
from scrimmage.shared.store.archive.client import ArchiveClient

_SCRIPTS = Scripts(__file__)
_ID = re.compile(r"[0-9a-f]{32}")
SHORTEST_ID_PREFIX = 8
UPLOAD_SECONDS = 600
STAGED_PIECE_BYTES = 2**20


class PolicyStore:
    def __init__(self, node: Node) -> None:
        self._redis = node.store
        self._archive = ArchiveClient(node)

    async def add(self, policy: StoredPolicy, weights: BinaryIO) -> None:
        """If the same policy was stored before, its earlier record stays, with the new notes."""
        policy_id = policy.info.id
        staged = keys.upload(secrets.token_hex(8))
        # The job that it is uploaded for may not exist yet, while other files are being sent.
        await self.hold([policy_id], f"upload:{secrets.token_hex(8)}", LONGEST_HOLD_SECONDS)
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
        await self.release_uploads([policy_id])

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
        size = await self._redis.call("STRLEN", keys.weights(policy_id))
        async with self._redis.connection_for(size) as bulk:
            seconds = REPLY_SECONDS + size / SLOWEST_BYTES_A_SECOND
            reply = await bulk.call("GET", keys.weights(policy_id), seconds=seconds)
        if reply is not None:
            return reply
        if file := await self._redis.call("HGET", keys.POLICY_FILES, policy_id):
            return await self._archive.read(wire.load(ArchivedFile, file))
        raise ScrimmageError("unknown_policy", f"Policy {policy_id} is no longer stored.", 404)

    async def hold(self, texts: Iterable[str], holder: str, seconds: float) -> None:
        """Keep the policies whose ids are among `texts` from being pruned for this long."""
        if used := _hold_keys(texts):
            arguments = (holder, seconds, LONGEST_HOLD_SECONDS)
            await _SCRIPTS.run(self._redis, "hold_policies", used, *arguments)

    async def release_uploads(self, texts: Iterable[str]) -> None:
        """For each id among `texts`, end one upload's hold: a job or a name keeps it from here."""
        if used := _hold_keys(texts):
            await _SCRIPTS.run(self._redis, "release_uploads", used)

    async def now(self) -> float:
        """The time on the clock by which holds end."""
        seconds, microseconds = await self._redis.call("TIME")
        return int(seconds) + int(microseconds) / 1e6

    async def held(self, policy_ids: Sequence[str], since: float) -> list[str]:
        """Those of the policies that have been held at any time since then."""
        counts = await asyncio.gather(
            *(self._redis.call("ZCOUNT", key, since, "+inf") for key in _hold_keys(policy_ids))
        )
        return [policy_id for policy_id, count in zip(policy_ids, counts, strict=True) if count]

    async def is_held_by_client(self, policy_id: str) -> bool:
        """Whether a watch, a trainer or another client holds it. An upload's hold is left out."""
        span = (await self.now(), "+inf", "BYSCORE")
        holders = await self._redis.call("ZRANGE", keys.policy_holds(policy_id), *span)
        return any(not holder.startswith(b"upload:") for holder in holders)

    async def delete(self, policy_ids: Sequence[str], unheld_since: float = math.inf) -> list[str]:
        """Returns the ids that were deleted. A policy that was held after `unheld_since` stays."""
        deleted = []
        for policy_id in policy_ids:
            used = [keys.POLICIES, keys.POLICY_NAMES, keys.POLICY_FILES, keys.weights(policy_id)]
            used += [keys.ARCHIVE_TRASH, keys.policy_holds(policy_id)]
            if await _SCRIPTS.run(self._redis, "delete_policy", used, policy_id, unheld_since):
                deleted.append(policy_id)
        await self._archive.empty_trash()
        return deleted

    async def _stage(self, staged: keys.UploadKeys, weights: BinaryIO, size: int) -> None:
        try:
            async with self._redis.connection_for(size) as bulk:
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


def _hold_keys(texts: Iterable[str]) -> list[str]:
    return [keys.policy_holds(text) for text in texts if _ID.fullmatch(text)]
