"""The client through which a process reaches a Redis server, and helpers to read its replies."""

import logging
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any

from redis.exceptions import ResponseError

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime.connection import Address, Connection

log = logging.getLogger(__name__)

Entry = tuple[bytes, list[bytes]]
"""A stream entry: its id, and its fields and values in turn."""

IDLE_SECONDS = 3
"""How often an idle process repeats a read that waits for news. News ends the wait at once, so this
only sets what idle workers cost the store. It must stay well below a reply's time limit."""
SHARED_CONNECTION_BYTES = 2**20
"""A larger value would hold up the other commands on the shared connection."""


class RedisClient(Connection):
    """The connection that a process's tasks share, for commands that do not block."""

    def __init__(self, url: str) -> None:
        super().__init__(Address(url))
        self.url = url

    def __str__(self) -> str:
        return str(self._address)

    def connection(self) -> Connection:
        """A separate connection, for blocking reads and bulk transfers."""
        return Connection(self._address)

    def connection_for(self, size: int) -> AbstractAsyncContextManager[Connection]:
        """A connection on which to move `size` bytes. Opening one costs as much as ten commands."""
        return self.connection() if size > SHARED_CONNECTION_BYTES else nullcontext(self)

    async def ping(self) -> None:
        await self.call("PING")

    async def check(self) -> None:
        """Refuse a server that cannot run our scripts, or on which work could be lost."""
        if fault := await self._unfitness():
            raise ScrimmageError("redis_unfit", f"Redis at {self} {fault}", 503)

    async def _unfitness(self) -> str | None:
        try:
            flat = await self.call("HELLO", 2)  # Unlike INFO, every user may send it.
        except ResponseError:
            return "is older than version 6; use 7.0 or later."
        hello = dict(zip(flat[::2], flat[1::2], strict=True))
        if int(hello[b"version"].split(b".")[0]) < 7:
            return f"is version {hello[b'version'].decode()}; use 7.0 or later."
        if (mode := hello[b"mode"].decode()) != "standalone":
            return (
                f"is a node of Redis {mode.title()}, which is not supported. Name a single server."
            )
        if hello[b"role"] != b"master":
            return "is a replica, which takes no writes. Name its primary."
        script, key, info = await self.exchange(
            [("EVAL", "return 1", 0), ("EXISTS", keys.WORKERS), ("INFO", "memory")]
        )
        if isinstance(script, ResponseError):
            return "has a user that may not run scripts. Give it +@all -@dangerous."
        if isinstance(key, ResponseError):
            return "has a user that may not use keys that begin with scrimmage:. Give it those."
        if isinstance(info, Exception):
            log.warning("Redis at %s hides its maxmemory-policy, which must be noeviction", self)
        elif b"maxmemory_policy:noeviction" not in info:
            return "may evict whole streams: set maxmemory-policy noeviction."
        return None

    async def close(self) -> None:
        """Wait briefly for what was sent to arrive, and then close."""
        with suppress(Unavailable):
            await self.call("PING", seconds=1)
        await super().close()


def checked(reply: Any) -> Any:
    if isinstance(reply, Exception):
        raise reply
    return reply


def entries_of(reply: Any) -> list[Entry]:
    """The entries in the reply to an XREAD or XREADGROUP of one stream."""
    return checked(reply)[0][1] if reply else []
