"""Calls and replies between processes, over streams.

Each incarnation of a process reads an inbox of its own. A reply echoes its call's number, so one
that comes late is dropped. A call may arrive twice or not at all: callers repeat, and handlers are
idempotent.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.connection import Command
from scrimmage.shared.runtime.redis_client import BLOCK_MILLISECONDS, RedisClient, entries_of
from scrimmage.shared.runtime.tasks import Tasks, forever
from scrimmage.shared.store import keys

log = logging.getLogger(__name__)

INBOX_SECONDS = 60
"""An inbox that nobody writes to is gone after this long, so a dead process leaves none."""


class Ticket(NamedTuple):
    """Where a call's reply goes."""

    node: str
    number: int


class Rpc:
    def __init__(self, server: RedisClient, node_id: str) -> None:
        self._server, self._node_id = server, node_id
        self._numbers = itertools.count()
        self._expected: dict[int, asyncio.Future[Any]] = {}
        self._handlers: dict[str, Callable[..., Awaitable[Any]]] = {}
        self._self_replying: set[str] = set()
        self._answering = Tasks()

    def handle(
        self, method: str, handler: Callable[..., Awaitable[Any]], *, replies_itself: bool = False
    ) -> None:
        """Answer calls of `method`, each in a task of its own, with `handler(**arguments)`.

        One that replies itself also gets the ticket, and unless it raises, posts an `envelope`.
        """
        self._handlers[method] = handler
        if replies_itself:
            self._self_replying.add(method)

    @contextmanager
    def expect(self) -> Iterator[tuple[Ticket, asyncio.Future[Any]]]:
        """A ticket to send with a request, and the future of the first reply to it."""
        number = next(self._numbers)
        reply = self._expected[number] = asyncio.get_running_loop().create_future()
        try:
            yield Ticket(self._node_id, number), reply
        finally:
            del self._expected[number]
            reply.cancel()

    def post(
        self, node: str, method: str, ticket: Ticket | None, arguments: dict[str, Any]
    ) -> asyncio.Future[Any]:
        """Send a call. Without a ticket, it gets no reply."""
        letter = {"method": method, "ticket": ticket, "arguments": arguments}
        return self._deliver(*_sealed(node, letter))

    def reply(self, ticket: Ticket, outcome: Any) -> None:
        """Send a value, or a ScrimmageError to be raised at the other end."""
        self._deliver(*envelope(ticket, outcome)).cancel()

    async def serve(self) -> None:
        inbox = keys.inbox(self._node_id)
        opened: list[bytes] = []

        async def read() -> None:
            # What was read is deleted before the next read, so there is no cursor to go stale.
            commands: list[Command] = [("XDEL", inbox, *opened)] if opened else []
            commands.append(("XREAD", "BLOCK", BLOCK_MILLISECONDS, "STREAMS", inbox, 0))
            entries = entries_of((await reader.exchange(commands))[-1])
            opened[:] = [entry_id for entry_id, _ in entries]
            for _, (_, data) in entries:
                self._open(wire.unpack(data))

        try:
            async with self._server.connection() as reader:
                await forever(read)
        finally:
            await self._answering.cancel()
            self._server.send("DEL", inbox)

    def _deliver(self, inbox: str, data: bytes) -> asyncio.Future[Any]:
        added = self._server.call("XADD", inbox, "*", "data", data)
        self._server.send("EXPIRE", inbox, INBOX_SECONDS)
        return added

    def _open(self, letter: dict[str, Any]) -> None:
        if "method" in letter:
            self._answering.start(self._answer(letter))
        elif (reply := self._expected.get(letter["number"])) and not reply.done():
            if error := letter.get("error"):
                reply.set_exception((Unavailable if error[2] == 503 else ScrimmageError)(*error))
            else:
                reply.set_result(letter["value"])

    async def _answer(self, letter: dict[str, Any]) -> None:
        method, ticket = letter["method"], letter["ticket"] and Ticket(*letter["ticket"])
        try:
            if method in self._self_replying:
                await self._handlers[method](ticket, **letter["arguments"])
                return
            outcome = await self._handlers[method](**letter["arguments"])
            if ticket:
                self.reply(ticket, outcome)
        except Exception as error:
            failure = explained(error)
            if ticket:
                self.reply(ticket, failure)


def explained(error: Exception) -> ScrimmageError:
    """`error` as users may see it. One that nobody foresaw is logged with its traceback."""
    if isinstance(error, ScrimmageError):
        return error
    log.error("Unexpected failure", exc_info=error)
    message = f"A worker failed unexpectedly ({error!r:.300}). Its log has the traceback."
    return ScrimmageError("internal", message, 500)


def envelope(ticket: Ticket, outcome: Any) -> tuple[str, bytes]:
    """The inbox of a reply, and the `data` of its entry."""
    if isinstance(outcome, ScrimmageError):
        error = (outcome.code, outcome.message, outcome.status)
        return _sealed(ticket.node, {"number": ticket.number, "error": error})
    return _sealed(ticket.node, {"number": ticket.number, "value": outcome})


def _sealed(node: str, letter: dict[str, Any]) -> tuple[str, bytes]:
    return keys.inbox(node), wire.pack({"format": wire.FORMAT, **letter}, tight=True)
