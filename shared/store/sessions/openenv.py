"""OpenEnv's episodes and their names, which are in the store so that any gateway finds them."""

import asyncio
import hashlib
import json
from enum import StrEnum
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import Record
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys

KEEP_SECONDS = 3600
"""How long a record or a name is kept after its last use."""


class NameKind(StrEnum):
    LABEL = "label"
    """The `episode_id` of an episode reset over plain HTTP."""
    LATEST = "latest"
    """The latest episode reset over plain HTTP. Its name is a client's cookie, or "" for anyone."""
    WATCH = "watch"
    """The `episode_id` of an episode on a socket or in an MCP session, which HTTP may only read."""
    HANDLE = "handle"
    """An MCP session's id."""


class EpisodeProgress(Record):
    """An episode's state and return so far."""

    state: dict[str, Any]
    total: float
    finished: bool


class OpenEnvEpisode(Record):
    id: str
    label: str
    session: str
    setup: str
    """A hash of what its session was created with."""
    began: int
    """The session's `seq` at its reset."""
    return_bounds: tuple[float, float] | None
    skill_bounds: tuple[float, float] | None
    last: EpisodeProgress | None = None
    """Set once the session is closed, or has gone on to another episode."""


class OpenEnvDirectory:
    """One environment's names. Each maps to an episode's id, or to "" before its first reset."""

    def __init__(self, redis: RedisClient, env: str) -> None:
        self._redis, self._env = redis, env

    async def save(
        self, episode: OpenEnvEpisode, *names: tuple[NameKind, str], overwrite: bool = True
    ) -> None:
        """Without `overwrite`, a name that another episode has taken stays as it is."""
        record = self._set(keys.openenv_episode(episode.id), wire.dump(episode))
        options = () if overwrite else ("NX",)
        await asyncio.gather(
            record, *(self._set(self._key(*name), episode.id, *options) for name in names)
        )

    async def load(self, episode_id: str) -> OpenEnvEpisode | None:
        data = await self._get(keys.openenv_episode(episode_id)) if episode_id else None
        return wire.load(OpenEnvEpisode, data) if data else None

    async def discard(self, episode: OpenEnvEpisode) -> None:
        await self._redis.call("DEL", keys.openenv_episode(episode.id))

    async def find(self, kind: NameKind, name: str) -> str | None:
        episode_id = await self._get(self._key(kind, name))
        return None if episode_id is None else episode_id.decode()

    async def reserve(self, kind: NameKind, name: str) -> None:
        await self._set(self._key(kind, name), "")

    async def forget(self, kind: NameKind, name: str) -> None:
        await self._redis.call("DEL", self._key(kind, name))

    def _key(self, kind: NameKind, name: str) -> str:
        digest = hashlib.sha256(json.dumps([self._env, kind, name]).encode()).hexdigest()
        return keys.openenv_name(digest[:32])

    def _get(self, key: str) -> asyncio.Future[bytes | None]:
        return self._redis.call("GETEX", key, "EX", KEEP_SECONDS)

    def _set(self, key: str, value: bytes | str, *options: str) -> asyncio.Future[Any]:
        return self._redis.call("SET", key, value, "EX", KEEP_SECONDS, *options)
