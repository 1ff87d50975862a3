"""One socket to Redis: hiredis reads and writes the protocol, and redis-py the URL.

redis-py's own client costs several turns of the event loop for each command, and on a worker each
turn may wait behind a batch. It also retries writes by itself, which can apply them twice.
docs/benchmarks.md has the difference in speed.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis.asyncio.connection as redis_py
from redis.exceptions import RedisError, ResponseError

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable

Command = Sequence[Any]

CONNECT_SECONDS = 3
REPLY_SECONDS = 7.0
"""How long Redis may take to reply. A large command gets extra time to be sent."""
SLOWEST_BYTES_A_SECOND = 4 * 2**20
_NOT_SERVING = ("LOADING", "NOAUTH", "WRONGPASS", "READONLY", "MASTERDOWN", "BUSY ", "DENIED")
_REFUSED_WRITES = {
    "OOM command not allowed": ("store_full", "is out of memory. Delete runs, or raise maxmemory."),
    "MISCONF": (
        "disk_full",
        "cannot write to its disk, which is full or failing. Work goes on once there is room.",
    ),
    "NOREPLICAS": ("store_waiting", "takes no writes until more of its replicas are in step."),
}
"""Refusals that pass, by Redis's words for them. Reads still work."""


class Address:
    """A parsed Redis URL. Its `str` omits the password."""

    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = dict(redis_py.parse_url(url))
            parts = urlsplit(url)
            if parts.scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
                raise ValueError  # Part of a password would be taken for the address, and logged.
            self._parsed = options.pop("connection_class", redis_py.Connection)(**options)
        except (ValueError, TypeError, RedisError):
            message = (
                "A Redis URL looks like redis://:PASSWORD@HOST:PORT (rediss:// for TLS) or "
                "unix:///PATH, with any of @ / ? # in the password percent-encoded."
            )
            raise ScrimmageError("bad_redis_url", message) from None
        self._text = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def __str__(self) -> str:
        return self._text

    async def connect(self, protocol: asyncio.Protocol) -> None:
        loop, parsed = asyncio.get_running_loop(), self._parsed
        if isinstance(parsed, redis_py.UnixDomainSocketConnection):
            await loop.create_unix_connection(lambda: protocol, parsed.path)
        else:
            tls = parsed.ssl_context.get() if isinstance(parsed, redis_py.SSLConnection) else None
            await loop.create_connection(lambda: protocol, parsed.host, parsed.port, ssl=tls)

    def handshake(self) -> list[Command]:
        parsed = self._parsed
        login = [*filter(None, [parsed.username]), parsed.password or ""]
        commands: list[Command] = [("AUTH", *login)] if any(login) else []
        return [*commands, ("SELECT", parsed.db)] if int(parsed.db) else commands


class Connection:
    """Opened when needed, and again after a break. Commands are pipelined in the order given."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._protocol: _Protocol | None = None

    def call(
        self, *command: Any, seconds: float = REPLY_SECONDS, hold: bool = False
    ) -> asyncio.Future[Any]:
        """The raw RESP2 reply. The command is sent even if that is never awaited.

        With `hold` it waits for the tasks that are ready, so that Redis wakes once for them all.
        """
        if self._protocol is None or self._protocol.broken:
            self._protocol = _Protocol(self._address)
        return self._protocol.call(command, seconds, hold)

    def send(self, *command: Any) -> None:
        """Send a command, and ignore its reply or failure."""
        self.call(*command).cancel()

    async def subscribe(self, channel: str, receive: Callable[[bytes], None]) -> None:
        """Pass each message to `receive`, until the connection breaks. It may be repeated."""
        subscribed = self.call("SUBSCRIBE", channel)
        assert self._protocol
        self._protocol.receive = receive
        await subscribed

    async def exchange(self, commands: Sequence[Command]) -> list:
        """Pipeline the commands. If Redis refuses one, its reply in the list is the error."""
        replies = [self.call(*command, hold=True) for command in commands[:-1]]
        replies.append(self.call(*commands[-1]))
        try:
            with suppress(Exception):
                await replies[-1]
            outcomes = [reply.exception() or reply.result() for reply in replies]
        finally:
            for reply in replies:
                reply.cancel()
        if getattr(outcomes[-1], "code", None) == "redis_unreachable":
            raise outcomes[-1]
        return outcomes

    async def close(self) -> None:
        if self._protocol:
            self._protocol.fail("the connection was closed")

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Protocol(asyncio.Protocol):
    """One socket. When it breaks, every pending command fails."""

    def __init__(self, address: Address) -> None:
        self.broken = False
        self.receive: Callable[[bytes], None] | None = None
        self._address, self._loop = address, asyncio.get_running_loop()
        self._reader = hiredis.Reader(replyError=ResponseError)
        self._transport: Any = None
        self._unsent: list[bytes] = []
        self._pending: deque[tuple[asyncio.Future[Any], float]] = deque()
        self._silent_seconds = 0
        self._watcher = self._loop.create_task(self._open_and_watch())
        self._handshake = {self.call(command, REPLY_SECONDS) for command in address.handshake()}
        for reply in self._handshake:
            reply.cancel()

    def call(self, command: Command, seconds: float, hold: bool = False) -> asyncio.Future[Any]:
        packed, reply = hiredis.pack_command(tuple(command)), self._loop.create_future()
        self._pending.append((reply, seconds + len(packed) // SLOWEST_BYTES_A_SECOND))
        self._unsent.append(packed)
        if not hold:
            self._write()
        elif len(self._unsent) == 1:
            self._loop.call_soon(self._write)
        return reply

    def _write(self) -> None:
        if self._unsent and self._transport and not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
            self._unsent.clear()

    def fail(self, cause: object) -> None:
        self.broken = True
        self._watcher.cancel()
        if self._transport:
            self._transport.abort()
        while self._pending:
            if not (reply := self._pending.popleft()[0]).done():
                reply.set_exception(self._unreachable(cause))

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._write()

    def connection_lost(self, error: Exception | None) -> None:
        self.fail(error or "it closed the connection")

    def data_received(self, data: bytes) -> None:
        self._silent_seconds = 0
        self._reader.feed(data)
        try:
            while (outcome := self._reader.gets()) is not False:
                if self.receive and isinstance(outcome, list) and outcome[0] == b"message":
                    self.receive(outcome[2])
                    continue
                if isinstance(outcome, ResponseError) and (
                    str(outcome).startswith(_NOT_SERVING) or self._pending[0][0] in self._handshake
                ):
                    return self.fail(outcome)
                self._resolve(self._pending.popleft()[0], outcome)
        except (hiredis.ProtocolError, IndexError):
            self.fail("what answers there is not Redis")
        return None

    def _resolve(self, reply: asyncio.Future[Any], outcome: Any) -> None:
        if reply.done():
            return
        if not isinstance(outcome, ResponseError):
            reply.set_result(outcome)
        elif words := next((words for words in _REFUSED_WRITES if words in str(outcome)), None):
            code, cause = _REFUSED_WRITES[words]
            reply.set_exception(Unavailable(code, f"Redis at {self._address} {cause}"))
        else:
            reply.set_exception(outcome)

    async def _open_and_watch(self) -> None:
        try:
            await asyncio.wait_for(self._address.connect(self), CONNECT_SECONDS)
        except (OSError, RedisError) as error:
            return self.fail(str(error) or f"no connection in {CONNECT_SECONDS} s")
        # Count ticks, so that time in which this process was paused is not blamed on Redis.
        while not self._pending or self._silent_seconds <= self._pending[0][1]:
            self._silent_seconds = self._silent_seconds + 1 if self._pending else 0
            await asyncio.sleep(1)
        return self.fail(f"no reply in {self._pending[0][1]:g} s")

    def _unreachable(self, cause: object) -> Unavailable:
        return Unavailable(
            "redis_unreachable", f"Redis at {self._address} is out of reach: {cause}"
        )
