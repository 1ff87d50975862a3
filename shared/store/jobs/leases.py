"""Work that is leased from a stream's consumer group, renewed, and reclaimed from the silent."""

import asyncio
from collections.abc import Collection
from typing import Any, NamedTuple

from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys

HAND_BACK_SECONDS = 2


class Lease(NamedTuple):
    entry: bytes
    data: bytes
    attempts: int
    """This one, and all whose holder fell silent."""


class Leases:
    """One worker's dealings with one stream. Finishing an entry is part of its commit script."""

    def __init__(self, store: RedisClient, stream: str, worker: str) -> None:
        self._store, self._stream, self._worker = store, stream, worker
        self.renewal_seconds = settings().lease_seconds / 4

    async def claim(self) -> Lease | None:
        """An entry whose lease has run out, else a new one. It does not wait."""
        milliseconds = int(settings().lease_seconds * 1000)
        try:
            found = await self._run("claim", milliseconds)
        except asyncio.CancelledError:
            await self.hand_back()  # The store may have granted it.
            raise
        return Lease(*found) if found else None

    async def renew(self, entries: Collection[bytes]) -> set[bytes]:
        """Returns those of `entries` that this worker no longer holds."""
        return set(await self._run("renew", *entries)) if entries else set()

    async def hand_back(self) -> None:
        """Let others claim at once all that this worker holds, also what it has not yet heard of.

        If the store is away, the leases just run out.
        """
        attempt = asyncio.ensure_future(self._run("hand_back"))
        attempt.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([attempt], timeout=HAND_BACK_SECONDS)

    async def _run(self, script: str, *args: Any) -> Any:
        return await self._store.run(script, [self._stream], keys.GROUP, self._worker, *args)
