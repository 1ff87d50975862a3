"""The one way to reach Redis: shared commands, scripts, and the shapes of replies."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from redis.exceptions import ResponseError

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.connection import Address, Connection

Entry = tuple[bytes, list[bytes]]
"""A stream entry: its id, and its fields and values in turn."""

BLOCK_MILLISECONDS = 1000


class RedisClient(Connection):
    """The connection that a process's tasks share, for commands that do not block."""

    def __init__(self, url: str) -> None:
        super().__init__(Address(url))

    def __str__(self) -> str:
        return str(self._address)

    def connection(self) -> Connection:
        """A separate connection, for blocking reads and bulk transfers."""
        return Connection(self._address)

    async def run(self, script: str, keys: Sequence[str], *args: Any) -> Any:
        """Run `shared/store/lua/{script}.lua`."""
        source, digest = _script(script)
        try:
            return await self.call("EVALSHA", digest, len(keys), *keys, *args)
        except ResponseError as error:
            if not str(error).startswith("NOSCRIPT"):
                raise
            return await self.call("EVAL", source, len(keys), *keys, *args)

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


@cache
def _script(name: str) -> tuple[str, str]:
    """A script's source, with each `-- include NAME` line replaced by that file, and its SHA-1."""
    source = (files("scrimmage.shared.store") / "lua" / f"{name}.lua").read_text()
    source = re.sub(r"^-- include (\w+)$", lambda line: _script(line[1])[0], source, flags=re.M)
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
