"""Calls and replies between processes, over streams.

Each process reads an inbox of its own. Redis may lose a call or its reply, so the caller sends the
call again until a reply comes. A reply repeats its call's ticket, so a late one is dropped.

Live steps, pieces of files and networks' actions are published instead, on a channel named as the
inbox is. That needs no read, and Redis writes no channel to its disk. They take the inbox if they
are large, or nobody is subscribed.
"""

import asyncio
import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from redis.exceptions import ResponseError

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable, explained, too_slow
from scrimmage.shared.contracts.messages.calls import Call, Reply
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime.connection import Command
from scrimmage.shared.runtime.redis_client import IDLE_SECONDS, RedisClient, entries_of
from scrimmage.shared.runtime.tasks import RETRY_SECONDS, Tasks, forever, run_until_first

log = logging.getLogger(__name__)
Kind = TypeVar("Kind", bound=Call[Any])

INBOX_SECONDS = 60
"""An inbox expires this long after its last write, so a dead process leaves none."""
RESEND_SECONDS = (2.0, 8.0)
"""The wait for a reply starts at the first of these, and doubles up to the second."""


@dataclass(frozen=True)
class Ticket:
    """Where a call's reply goes."""

    process_id: str
    number: int


@dataclass
class Message:
    """A call if it has a method, and otherwise a reply."""

    ticket: Ticket | None
    method: str | None = None
    body: Any = None
    error: tuple[str, str, int, str | None] | None = None
    repeated: bool = False
    """Whether this call was sent before, and got no reply."""


@dataclass
class _PendingCall:
    worker: str | None
    stream: str
    data: bytes
    reply: asyncio.Future[Any]
    timeout: float
    limit: float
    first_sent: float
    sent: float = field(init=False)
    entry: asyncio.Future[Any] = field(init=False)
    """The id of the latest attempt's stream entry or, if it was published, how many heard it."""


class Rpc:
    def __init__(
        self, redis: RedisClient, process_id: str, on_timeout: Callable[[], None] = lambda: None
    ) -> None:
        self._redis = redis
        self._id = process_id
        self._on_timeout = on_timeout
        self._numbers = itertools.count()
        self._pending: dict[int, _PendingCall] = {}
        self._usual_seconds: dict[type, float] = defaultdict(float)
        self._handlers: dict[str, tuple[type, Callable[[Any, Any], Awaitable[None]]]] = {}
        self._in_progress: set[Ticket | None] = set()
        self._tasks = Tasks()
        self._subscribes = asyncio.Event()

    def handle(self, kind: type[Kind], handler: Callable[[Kind], Awaitable[Any]]) -> None:
        """Reply to each call of this kind with what `handler` returns or raises."""

        async def reply(call: Kind, ticket: Ticket | None) -> None:
            send_reply(self._redis, ticket, await handler(call), kind.published_bytes)

        self.handle_deferred(kind, reply)

    def handle_deferred(
        self, kind: type[Kind], handler: Callable[[Kind, Ticket], Awaitable[None]]
    ) -> None:
        """Unless `handler` raises, it sends the reply itself, with `encode_reply`."""
        self._handlers[kind.__name__] = (kind, handler)
        if kind.published_bytes:
            self._subscribes.set()

    async def call(
        self,
        worker: str | None,
        call: Call[Reply],
        limit: float = math.inf,
        queue: str = keys.INFERENCE,
    ) -> Reply:
        """Call a worker or, with None, whichever policy worker reads the inference `queue`.

        A call to one worker fails if Redis refuses it. One to the queue waits for Redis to return.
        Either fails after `limit` seconds.
        """
        kind = type(call)
        ticket = Ticket(self._id, next(self._numbers))
        data = wire.dump(Message(ticket, kind.__name__, call), tight=True)
        # A slow worker must not be flooded with repeats of calls that it is still working on.
        timeout = max(RESEND_SECONDS[0], 3 * self._usual_seconds[kind])
        reply = asyncio.get_running_loop().create_future()
        stream = keys.inbox(worker) if worker else queue
        pending = _PendingCall(worker, stream, data, reply, timeout, limit, time.monotonic())
        if kind.published_bytes:
            self._subscribes.set()
        if worker and len(data) <= kind.published_bytes:
            self._publish(worker, pending)
        else:
            self._send(pending)
        self._pending[ticket.number] = pending
        first_entry = pending.entry
        try:
            body = await reply
        finally:
            del self._pending[ticket.number]
            if reply.cancelled() or pending.entry is not first_entry:
                self._withdraw(pending)
        seconds = time.monotonic() - pending.sent
        self._usual_seconds[kind] += (seconds - self._usual_seconds[kind]) / 4
        return wire.read(kind.reply_type, body)

    async def notify(self, worker: str, call: Call[Any]) -> None:
        """Send a call once, and expect no reply."""
        await _add(self._redis, worker, wire.dump(Message(None, type(call).__name__, call)))

    def fail_calls(self, error: Unavailable, *, except_to: Container[str | None] = ()) -> None:
        for pending in self._pending.values():
            if pending.worker not in except_to and not pending.reply.done():
                pending.reply.set_exception(error)

    def callees(self) -> set[str]:
        """The workers that owe this process a reply."""
        return {pending.worker for pending in self._pending.values() if pending.worker}

    def ages(self) -> list[float]:
        """How many seconds each unanswered call has waited."""
        return [time.monotonic() - pending.first_sent for pending in self._pending.values()]

    async def serve(self) -> None:
        inbox = keys.inbox(self._id)
        seen: list[bytes] = []

        async def read() -> None:
            # What was read is deleted before the next read, so there is no cursor to go stale.
            commands: list[Command] = [("XDEL", inbox, *seen)] if seen else []
            commands.append(("XREAD", "BLOCK", 1000 * IDLE_SECONDS, "STREAMS", inbox, 0))
            entries = entries_of((await reader.exchange(commands))[-1])
            seen[:] = [entry_id for entry_id, _ in entries]
            for _, (_, data) in entries:
                self._receive(wire.load(Message, data))

        async def subscribe() -> None:
            await self._subscribes.wait()
            with suppress(ResponseError):  # The server's access rules may forbid channels.
                await channel.subscribe(inbox, lambda data: self._receive(wire.load(Message, data)))
            await asyncio.sleep(IDLE_SECONDS)  # Subscribing again finds a connection that has died.

        try:
            async with self._redis.connection() as reader, self._redis.connection() as channel:
                await run_until_first(forever(read), forever(subscribe), forever(self._resend))
        finally:
            await self._tasks.cancel()
            self._redis.send("DEL", inbox)

    def _publish(self, worker: str, pending: _PendingCall) -> None:
        def send_if_unheard(heard: asyncio.Future[int]) -> None:
            if (heard.exception() or not heard.result()) and not pending.reply.done():
                self._send(pending)

        pending.entry = self._redis.call("PUBLISH", keys.inbox(worker), pending.data)
        pending.sent = time.monotonic()
        pending.entry.add_done_callback(send_if_unheard)

    def _send(self, pending: _PendingCall) -> None:
        def fail_if_refused(entry: asyncio.Future[bytes]) -> None:
            if (error := entry.exception()) and not pending.reply.done():
                pending.reply.set_exception(error)

        if pending.worker:
            pending.entry = _add(self._redis, pending.worker, pending.data)
        else:
            pending.entry = self._redis.call("XADD", pending.stream, "*", "data", pending.data)
        pending.sent = time.monotonic()
        if pending.worker:
            pending.entry.add_done_callback(fail_if_refused)

    async def _resend(self) -> None:
        await asyncio.sleep(RETRY_SECONDS)
        for pending in self._pending.values():
            # Checking here spares each live step a timer of its own.
            if time.monotonic() > pending.first_sent + pending.limit and not pending.reply.done():
                self._withdraw(pending)
                pending.reply.set_exception(too_slow("The worker's reply", pending.limit))
                continue
            if is_overdue := time.monotonic() > pending.sent + pending.timeout:
                self._on_timeout()
                pending.data = wire.dump(
                    replace(wire.load(Message, pending.data), repeated=True), tight=True
                )
                pending.timeout = max(pending.timeout, min(2 * pending.timeout, RESEND_SECONDS[1]))
            if is_overdue or (pending.entry.done() and pending.entry.exception()):
                self._withdraw(pending)
                self._send(pending)

    def _withdraw(self, pending: _PendingCall) -> None:
        def delete(entry: asyncio.Future[bytes]) -> None:
            if not entry.exception() and isinstance(entry.result(), bytes):
                self._redis.send("XDEL", pending.stream, entry.result())

        pending.entry.add_done_callback(delete)

    def _receive(self, message: Message) -> None:
        ticket = message.ticket
        if message.method:
            # The repeat of a slow call is dropped, since the first will be answered.
            if ticket is None or ticket not in self._in_progress:
                self._in_progress.add(ticket)
                self._tasks.start(self._answer(message.method, message.body, ticket))
        elif ticket and (pending := self._pending.get(ticket.number)) and not pending.reply.done():
            if error := message.error:
                error_type = Unavailable if error[2] == 503 else ScrimmageError
                pending.reply.set_exception(error_type(*error[:4]))
            else:
                pending.reply.set_result(message.body)

    async def _answer(self, method: str, body: Any, ticket: Ticket | None) -> None:
        try:
            kind, handler = self._handlers[method]
            await handler(wire.read(kind, body), ticket)
        except Exception as error:
            send_reply(self._redis, ticket, explained(error))
        finally:
            self._in_progress.discard(ticket)


def encode_reply(ticket: Ticket, outcome: Any) -> tuple[str, bytes]:
    """The caller's inbox, and the `data` of an entry there that holds a value or an error."""
    if isinstance(outcome, ScrimmageError):
        reply = Message(ticket, error=(outcome.code, str(outcome), outcome.status, outcome.option))
    else:
        reply = Message(ticket, body=outcome)
    return keys.inbox(ticket.process_id), wire.dump(reply, tight=True)


def send_reply(
    redis: RedisClient, ticket: Ticket | None, outcome: Any, published_bytes: int = 0
) -> None:
    """A reply of at most `published_bytes` is published."""
    if not ticket:
        return
    channel, data = encode_reply(ticket, outcome)

    def add_if_unheard(heard: asyncio.Future[int] | None = None) -> None:
        if heard is None or heard.exception() or not heard.result():
            _add(redis, ticket.process_id, data).cancel()

    if len(data) <= published_bytes:
        redis.call("PUBLISH", channel, data).add_done_callback(add_if_unheard)
    else:
        add_if_unheard()


def _add(redis: RedisClient, process_id: str, data: bytes) -> asyncio.Future[bytes]:
    inbox = keys.inbox(process_id)
    entry = redis.call("XADD", inbox, "*", "data", data)
    redis.send("EXPIRE", inbox, INBOX_SECONDS)
    return entry
