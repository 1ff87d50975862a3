"""The one way to reach Redis: raw RESP2 replies, no hidden retries, and clear errors."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis.asyncio.connection as redis_py
from redis.exceptions import NoScriptError, OutOfMemoryError, RedisError, ResponseError

from scrimmage.shared.errors import ScrimmageError, Unavailable

Command = Sequence[Any]
Entry = tuple[bytes, list[bytes]]
"""A stream entry: its id, and its fields and values in turn."""

REPLY_SECONDS = 10.0
BULK_SECONDS = 120.0
"""For commands that move a whole checkpoint."""
BLOCK_MILLISECONDS = 1000


class Connection:
    """One socket, opened when needed. Blocking reads and bulk transfers each take their own."""

    def __init__(self, server: "Server") -> None:
        self._server = server
        options: dict[str, Any] = dict(server.options)
        kind = options.pop("connection_class", redis_py.Connection)
        options |= {"protocol": 2, "socket_timeout": None, "socket_connect_timeout": 3}
        self._socket = kind(**options, driver_info=None, socket_read_size=2**20)

    async def exchange(self, commands: Sequence[Command], seconds: float = REPLY_SECONDS) -> list:
        """Send `commands` in one write. A command that Redis refuses has an error as its reply."""
        try:
            async with asyncio.timeout(seconds):
                packed = self._socket.pack_commands(commands)
                await self._socket.send_packed_command(packed, check_health=False)
                return [await self._reply() for _ in commands]
        except (RedisError, OSError) as error:
            await self.close()
            cause = str(error) or f"no reply in {seconds:g} s"
            message = f"Redis at {self._server} is out of reach: {cause}"
            raise Unavailable("redis_unreachable", message) from None

    async def call(self, *command: Any, seconds: float = REPLY_SECONDS) -> Any:
        return checked((await self.exchange([command], seconds))[0])

    async def close(self) -> None:
        await self._socket.disconnect(nowait=True)

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _reply(self) -> Any:
        try:
            return await self._socket.read_response()
        except OutOfMemoryError:
            message = f"Redis at {self._server} is out of memory. Delete runs, or raise maxmemory."
            return Unavailable("store_full", message)
        except ResponseError as error:
            return error


class Server:
    """A Redis server. Commands that are issued together share one write, in the order given."""

    def __init__(self, url: str) -> None:
        try:
            self.options = redis_py.parse_url(url)
            parts = urlsplit(url)
            if parts.scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
                raise ValueError  # Part of a password would be taken for the address, and logged.
            self._connection = Connection(self)
        except (ValueError, TypeError, RedisError):
            message = (
                "A Redis URL looks like redis://:PASSWORD@HOST:PORT (rediss:// for TLS) or "
                "unix:///PATH, with any of @ / ? # in the password percent-encoded."
            )
            raise ScrimmageError("bad_redis_url", message) from None
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self._pump: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        """The address without its password."""
        return self._address

    def connection(self) -> Connection:
        return Connection(self)

    def call(self, *command: Any) -> asyncio.Future[Any]:
        """Queue a command that does not block. It is sent even if its reply is never awaited."""
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((command, reply))
        if self._pump is None:
            self._pump = asyncio.create_task(self._send_waiting())
        return reply

    def send(self, *command: Any) -> None:
        """Queue a command whose loss does no harm."""
        self.call(*command).cancel()

    async def run(self, script: str, keys: Sequence[str], *args: Any) -> Any:
        """Run `shared/lua/{script}.lua`."""
        source, digest = _script(script)
        try:
            return await self.call("EVALSHA", digest, len(keys), *keys, *args)
        except NoScriptError:
            return await self.call("EVAL", source, len(keys), *keys, *args)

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
        if self._pump:
            await asyncio.wait([self._pump])
        await self._connection.close()

    async def _send_waiting(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                try:
                    replies = await self._connection.exchange([command for command, _ in batch])
                except Exception as error:
                    replies = [error] * len(batch)
                for (_, future), reply in zip(batch, replies, strict=True):
                    if future.done():
                        continue
                    if isinstance(reply, Exception):
                        future.set_exception(reply)
                    else:
                        future.set_result(reply)
        finally:
            self._pump = None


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
    source = (files("scrimmage.shared") / "lua" / f"{name}.lua").read_text()
    source = re.sub(r"^-- include (\w+)$", lambda line: _script(line[1])[0], source, flags=re.M)
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
