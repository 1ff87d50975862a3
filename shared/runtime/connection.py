"""A redis-py connection that many tasks share, with its failures as Scrimmage's errors.

redis-py's pooled client would run commands in any order, and retry writes, which can apply them
twice. So commands are pipelined on one of its connections, in the order in which they are given.
A command costs about twice the CPU time that it would on a bare socket with hiredis (41 against 19
microseconds), and a live step takes two commands and two published messages.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis.asyncio as redis_py
from redis.asyncio.connection import parse_url
from redis.exceptions import MasterDownError, ReadOnlyError, RedisError, ResponseError

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable

Command = Sequence[Any]

REPLY_SECONDS = 7.0
"""How long Redis may take to reply. A large command gets extra time to be sent."""
SLOWEST_BYTES_A_SECOND = 4 * 2**20
_OPTIONS = {
    "protocol": 2,
    "decode_responses": False,
    "driver_info": None,  # Naming the library would cost each new connection a round trip.
    "socket_connect_timeout": 3,
    "socket_timeout": None,  # `_Pipeline` times replies itself.
    "socket_read_size": 2**20,
}
_REFUSED_WRITES = {
    "when used memory >": ("store_full", "is out of memory. Delete runs, or raise maxmemory."),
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
            self._options: dict[str, Any] = {**parse_url(url), **_OPTIONS}
            self._kind = self._options.pop("connection_class", redis_py.Connection)
            parts = urlsplit(url)
            if parts.scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
                raise ValueError  # Part of a password would be taken for the address, and logged.
            self._first = self._kind(**self._options)
        except (ValueError, TypeError, RedisError):
            message = (
                "A Redis URL looks like redis://:PASSWORD@HOST:PORT (rediss:// for TLS) or "
                "unix:///PATH, with any of @ / ? # in the password percent-encoded."
            )
            raise ScrimmageError("bad_redis_url", message) from None
        self._text = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def __str__(self) -> str:
        return self._text

    def new_connection(self) -> redis_py.Connection:
        connection = self._kind(**self._options)
        if isinstance(connection, redis_py.SSLConnection):
            connection.ssl_context = self._first.ssl_context  # Certificates are slow to load.
        return connection


class Connection:
    """Opened when needed, and again after a break. Commands are pipelined in the order given."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._pipeline: _Pipeline | None = None

    def call(self, *command: Any, seconds: float = REPLY_SECONDS) -> asyncio.Future[Any]:
        """The raw RESP2 reply. The command is sent even if that is never awaited."""
        if self._pipeline is None or self._pipeline.broken:
            self._pipeline = _Pipeline(self._address)
        return self._pipeline.call(command, seconds)

    def send(self, *command: Any) -> None:
        """Send a command, and ignore its reply or failure."""
        self.call(*command).cancel()

    async def subscribe(self, channel: str, receive: Callable[[bytes], None]) -> None:
        """Pass each message to `receive`, until the connection breaks. It may be repeated."""
        subscribed = self.call("SUBSCRIBE", channel)
        assert self._pipeline
        self._pipeline.receive = receive
        await subscribed

    async def exchange(self, commands: Sequence[Command]) -> list:
        """Pipeline the commands. If Redis refuses one, its reply in the list is the error."""
        replies = [self.call(*command) for command in commands]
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
        if self._pipeline:
            self._pipeline.fail("the connection was closed")

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Pipeline:
    """The commands in flight on one redis-py connection. When it breaks, they all fail."""

    def __init__(self, address: Address) -> None:
        self.broken = False
        self.receive: Callable[[bytes], None] | None = None
        self._address = address
        self._redis = address.new_connection()
        self._loop = asyncio.get_running_loop()
        self._unsent: list[bytes] = []
        self._has_unsent = asyncio.Event()
        self._pending: deque[tuple[asyncio.Future[Any], float]] = deque()
        """Each reply that is awaited, and the seconds that it may take."""
        self._silent_seconds = 0
        self._tasks = [self._loop.create_task(work) for work in (self._write(), self._watch())]

    def call(self, command: Command, seconds: float) -> asyncio.Future[Any]:
        packed = hiredis.pack_command(tuple(command))
        reply = self._loop.create_future()
        self._pending.append((reply, seconds + len(packed) // SLOWEST_BYTES_A_SECOND))
        self._unsent.append(packed)
        self._has_unsent.set()
        return reply

    def fail(self, cause: object) -> None:
        self.broken = True
        for task in self._tasks:
            task.cancel()
        message = f"Redis at {self._address} is out of reach: {cause}"
        while self._pending:
            reply, _ = self._pending.popleft()
            if not reply.done():
                reply.set_exception(Unavailable("redis_unreachable", message))

    async def _write(self) -> None:
        """Connect, and then send all the commands of a turn of the event loop in one write."""
        try:
            await self._redis.connect()
            self._tasks.append(self._loop.create_task(self._read()))
            while await self._has_unsent.wait():
                self._has_unsent.clear()
                commands = b"".join(self._unsent)
                self._unsent.clear()
                await self._redis.send_packed_command(commands, check_health=False)
        except Exception as error:
            self.fail(error)
        finally:
            await self._redis.disconnect(nowait=True)

    async def _read(self) -> None:
        try:
            while True:
                try:
                    outcome = await self._redis.read_response(disconnect_on_error=False)
                except ResponseError as error:
                    outcome = self._refusal(error)
                self._deliver(outcome)
        except (redis_py.InvalidResponse, IndexError):
            self.fail("what answers there is not Redis")
        except Exception as error:
            self.fail(error)

    def _refusal(self, error: ResponseError) -> Exception:
        """The error for one command. It is raised if this server now serves no command."""
        is_replica = isinstance(error, ReadOnlyError | MasterDownError)
        if is_replica or str(error).startswith(("BUSY ", "DENIED")):
            raise error
        for words, (code, cause) in _REFUSED_WRITES.items():
            if words in str(error):
                return Unavailable(code, f"Redis at {self._address} {cause}")
        return error

    def _deliver(self, outcome: Any) -> None:
        self._silent_seconds = 0
        if self.receive and isinstance(outcome, list) and outcome[0] == b"message":
            self.receive(outcome[2])
            return
        reply, _ = self._pending.popleft()
        if reply.done():
            return
        if isinstance(outcome, Exception):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)

    async def _watch(self) -> None:
        """Fail if a reply is late. Counting ticks leaves out time in which this process slept."""
        while not self._pending or self._silent_seconds <= self._pending[0][1]:
            self._silent_seconds = self._silent_seconds + 1 if self._pending else 0
            await asyncio.sleep(1)
        self.fail(f"no reply in {self._pending[0][1]:g} s")
