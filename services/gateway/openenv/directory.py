"""Episodes and the names that lead to them, kept in the store so that any gateway finds them."""

import asyncio
import hashlib
import json
from enum import StrEnum
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import Record
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys

KEEP_SECONDS = 3600
"""How long a record or a name is kept after its last use."""


class Kind(StrEnum):
    """What a name is."""

    LABEL = "label"
    """The `episode_id` of an episode reset over plain HTTP."""
    LATEST = "latest"
    """The latest of those. Its name is empty."""
    WATCH = "watch"
    """The `episode_id` of an episode on a socket or in an MCP session, which HTTP may only read."""
    HANDLE = "handle"
    """An MCP session's id."""


class Standing(Record):
    """How far an episode has come."""

    state: dict[str, Any]
    total: float
    finished: bool


class Episode(Record):
    id: str
    label: str
    session: str
    setup: str
    """A hash of what its session was created with."""
    began: int
    """The session's `seq` at its reset."""
    return_bounds: tuple[float, float] | None
    skill_bounds: tuple[float, float] | None
    last: Standing | None = None
    """Set once the session is closed, or has gone on to another episode."""


class Directory:
    """One environment's. A name leads to an episode's id, or to "" before its first reset."""

    def __init__(self, store: RedisClient, env: str) -> None:
        self._store, self._env = store, env

    async def save(self, episode: Episode, *names: tuple[Kind, str], take: bool = True) -> None:
        """Unless `take`, a name that leads elsewhere by now stays as it is."""
        record = self._set(keys.openenv_episode(episode.id), wire.dump(episode))
        unless_taken = () if take else ("NX",)
        await asyncio.gather(
            record, *(self._set(self._key(*name), episode.id, *unless_taken) for name in names)
        )

    async def load(self, episode_id: str) -> Episode | None:
        data = await self._get(keys.openenv_episode(episode_id)) if episode_id else None
        return wire.load(Episode, data) if data else None

    async def discard(self, episode: Episode) -> None:
        await self._store.call("DEL", keys.openenv_episode(episode.id))

    async def find(self, kind: Kind, name: str) -> str | None:
        episode_id = await self._get(self._key(kind, name))
        return None if episode_id is None else episode_id.decode()

    async def reserve(self, kind: Kind, name: str) -> None:
        await self._set(self._key(kind, name), "")

    async def forget(self, kind: Kind, name: str) -> None:
        await self._store.call("DEL", self._key(kind, name))

    def _key(self, kind: Kind, name: str) -> str:
        digest = hashlib.sha256(json.dumps([self._env, kind, name]).encode()).hexdigest()
        return keys.openenv_name(digest[:32])

    def _get(self, key: str) -> asyncio.Future[bytes | None]:
        return self._store.call("GETEX", key, "EX", KEEP_SECONDS)

    def _set(self, key: str, value: bytes | str, *options: str) -> asyncio.Future[Any]:
        return self._store.call("SET", key, value, "EX", KEEP_SECONDS, *options)
