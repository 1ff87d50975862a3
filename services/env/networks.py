"""Putting questions to the policy service, over the bus."""

import asyncio
import time

from scrimmage.shared import keys, wire
from scrimmage.shared.errors import Unavailable
from scrimmage.shared.mailbox import Mailbox
from scrimmage.shared.messages import Answer, Question
from scrimmage.shared.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.settings import settings
from scrimmage.shared.tasks import RETRY_SECONDS, forever, together

PATIENCE_SECONDS = (2.0, 8.0)
"""A question is asked again after the first of these, then ever more slowly up to the second."""


class Networks:
    def __init__(self, node: Node) -> None:
        self._bus, self._meters = node.bus, node.meters
        self._mail = Mailbox(node.bus, f"{node.id}:answers")
        self._usual_seconds = 0.0
        self._first_asked: dict[int, float] = {}
        self._served, self._served_at = True, time.monotonic()
        self.deserted = asyncio.Event()
        """Set while the bus has had no policy worker for as long as a lease lasts."""
        node.details["questions"] = lambda: self._mail.expecting
        node.details["question_lag"] = self._lag
        node.details["bus_served"] = lambda: self._served

    async def serve(self) -> None:
        await together(self._mail.serve(), forever(self._watch))

    async def ask(self, question: Question) -> Answer:
        """The answer, however often the question is lost. Raises what the policy raised."""
        data = wire.dump(question, tight=True)
        # A slow network must not be buried under repeats of questions that it is working on.
        patience = max(PATIENCE_SECONDS[0], 3 * self._usual_seconds)
        with self._mail.expect() as (ticket, reply):
            self._first_asked[ticket.number] = time.monotonic()
            try:
                while not reply.done():
                    asked = time.monotonic()
                    await self._send(wire.pack(ticket), data, reply, patience)
                    patience = max(patience, min(2 * patience, PATIENCE_SECONDS[1]))
            finally:
                del self._first_asked[ticket.number]
            self._usual_seconds += (time.monotonic() - asked - self._usual_seconds) / 4
            return Answer(**reply.result())

    async def _watch(self) -> None:
        try:
            self._served = bool(await self._bus.call("EXISTS", keys.SERVED))
        except Unavailable:
            self._served = False
        if self._served:
            self._served_at = time.monotonic()
            self.deserted.clear()
        elif time.monotonic() - self._served_at > settings().lease_seconds:
            self.deserted.set()
        await asyncio.sleep(HEARTBEAT_SECONDS if self._served else RETRY_SECONDS)

    def _lag(self) -> float:
        now = time.monotonic()
        return now - min(self._first_asked.values(), default=now)

    async def _send(
        self, ticket: bytes, question: bytes, reply: asyncio.Future[object], patience: float
    ) -> None:
        try:
            entry = await self._bus.call(
                "XADD", keys.OBSERVATIONS, "*", "ticket", ticket, "question", question
            )
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)
            return
        try:
            if not reply.done():
                await asyncio.wait([reply], timeout=patience)
        finally:
            if not reply.done():
                self._meters.count("env.unanswered_questions")
                self._bus.send("XDEL", keys.OBSERVATIONS, entry)
