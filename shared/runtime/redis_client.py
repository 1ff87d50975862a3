"""The client through which a process reaches a Redis server, and helpers to read its replies."""

import re
from contextlib import suppress
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.connection import Address, Connection

Entry = tuple[bytes, list[bytes]]
"""A stream entry: its id, and its fields and values in turn."""

BLOCK_MILLISECONDS = 1000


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

    async def ping(self) -> None:
        await self.call("PING")

    async def check(self) -> None:
        """Refuse a server on which work could be lost."""
        info = dict(re.findall(r"(\w+):(.*)\r", (await self.call("INFO")).decode()))
        if int(info["redis_version"].split(".")[0]) < 7:
            message = f"Redis at {self} is version {info['redis_version']}; use 7.0 or later."
            raise ScrimmageError("redis_unfit", message, 503)
        if info["maxmemory_policy"] != "noeviction":
            message = f"Redis at {self} may evict whole streams: set maxmemory-policy noeviction."
            raise ScrimmageError("redis_unfit", message, 503)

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
