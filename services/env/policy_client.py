"""Putting questions to the policy service, over the bus."""

import asyncio
import time
from dataclasses import dataclass, field

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages import InferenceReply, InferenceRequest
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.rpc import Rpc
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import RETRY_SECONDS, forever, run_until_first
from scrimmage.shared.store import keys

PATIENCE_SECONDS = (2.0, 8.0)
"""A question is asked again after the first of these, then ever more slowly up to the second."""


@dataclass
class Asking:
    fields: tuple[str | bytes, ...]
    patience: float
    entry: asyncio.Future[bytes]
    """The stream entry of the latest attempt."""
    first_asked: float = field(default_factory=time.monotonic)
    asked: float = field(default_factory=time.monotonic)
    repeated: bool = False

    @property
    def was_refused(self) -> bool:
        return self.entry.done() and self.entry.exception() is not None


class PolicyClient:
    def __init__(self, node: Node) -> None:
        self._bus, self._meters = node.bus, node.meters
        self._mail = Rpc(node.bus, f"{node.id}:answers")
        self._open: dict[int, Asking] = {}
        self._usual_seconds = 0.0
        self._served, self._served_at = True, time.monotonic()
        self.deserted = asyncio.Event()
        """Set while the bus has had no policy worker for as long as a lease lasts."""
        node.details["questions"] = lambda: len(self._open)
        node.details["question_lag"] = self._lag
        node.details["bus_served"] = lambda: self._served

    async def serve(self) -> None:
        await run_until_first(self._mail.serve(), forever(self._ask_again), forever(self._watch))

    async def ask(self, question: InferenceRequest) -> InferenceReply:
        """The answer, however often the question is lost. Raises what the policy raised."""
        # A slow network must not be buried under repeats of questions that it is working on.
        patience = max(PATIENCE_SECONDS[0], 3 * self._usual_seconds)
        with self._mail.expect() as (ticket, reply):
            fields = ("ticket", wire.pack(ticket), "question", wire.dump(question, tight=True))
            asking = Asking(fields, patience, self._post(fields))
            self._open[ticket.number] = asking
            try:
                answer = InferenceReply(**await reply)
            finally:
                del self._open[ticket.number]
                if reply.cancelled() or asking.repeated:
                    self._withdraw(asking)
                if reply.cancelled() and self.deserted.is_set():
                    self._meters.count("env.unanswered_questions")
        self._usual_seconds += (time.monotonic() - asking.asked - self._usual_seconds) / 4
        return answer

    async def _ask_again(self) -> None:
        await asyncio.sleep(RETRY_SECONDS)
        for asking in self._open.values():
            if is_overdue := time.monotonic() > asking.asked + asking.patience:
                self._meters.count("env.unanswered_questions")
                asking.patience = max(
                    asking.patience, min(2 * asking.patience, PATIENCE_SECONDS[1])
                )
            if is_overdue or asking.was_refused:
                self._withdraw(asking)
                asking.entry, asking.asked = self._post(asking.fields), time.monotonic()
                asking.repeated = True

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
        return now - min((asking.first_asked for asking in self._open.values()), default=now)

    def _post(self, fields: tuple[str | bytes, ...]) -> asyncio.Future[bytes]:
        return self._bus.call("XADD", keys.OBSERVATIONS, "*", *fields)

    def _withdraw(self, asking: Asking) -> None:
        def delete(entry: asyncio.Future[bytes]) -> None:
            if not entry.exception():
                self._bus.send("XDEL", keys.OBSERVATIONS, entry.result())

        asking.entry.add_done_callback(delete)
