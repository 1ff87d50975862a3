"""Sends inference requests to the policy workers on a bus, and tracks whether there are any."""

import asyncio
import time

from scrimmage.shared.contracts.calls import Infer
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.heartbeats import WorkerDetails
from scrimmage.shared.contracts.messages import InferenceReply, InferenceRequest
from scrimmage.shared.runtime import inference
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.rpc import Rpc
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import RETRY_SECONDS, forever, run_until_first


class PolicyClient:
    def __init__(self, node: Node) -> None:
        self._bus, self._meters = node.bus, node.meters
        self._rpc = Rpc(node.bus, f"{node.id}:inference", on_timeout=self._count_unanswered)
        self._served, self._served_at = True, time.monotonic()
        self.deserted = asyncio.Event()
        """Set while the bus has had no policy worker for as long as a lease lasts."""
        node.reporters.append(self._report)

    async def serve(self) -> None:
        await run_until_first(self._rpc.serve(), forever(self._check_served))

    async def ask(self, request: InferenceRequest) -> InferenceReply:
        """The reply, however often the request is lost. Raises what the policy raised."""
        try:
            return await self._rpc.call(None, Infer(request))
        except asyncio.CancelledError:
            if self.deserted.is_set():
                self._count_unanswered()
            raise

    async def _check_served(self) -> None:
        try:
            self._served = await inference.is_served(self._bus)
        except Unavailable:
            self._served = False
        if self._served:
            self._served_at = time.monotonic()
            self.deserted.clear()
        elif time.monotonic() - self._served_at > settings().lease_seconds:
            self.deserted.set()
        await asyncio.sleep(HEARTBEAT_SECONDS if self._served else RETRY_SECONDS)

    def _count_unanswered(self) -> None:
        self._meters.count("env.unanswered_questions")

    def _report(self) -> WorkerDetails:
        ages = self._rpc.ages()
        lag = max(ages, default=0.0)
        return WorkerDetails(questions=len(ages), question_lag=lag, bus_served=self._served)
