"""The inference queue on the bus. Env workers add to it with `Rpc.call`."""

import time

from redis.exceptions import ResponseError

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.messages.batches import InferenceRequest
from scrimmage.shared.contracts.messages.calls import Infer
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime.connection import Command
from scrimmage.shared.runtime.redis_client import RedisClient, entries_of
from scrimmage.shared.runtime.rpc import Message, Ticket
from scrimmage.shared.runtime.scripts import Scripts

SCRIPTS = Scripts(__file__)
BLOCK_MILLISECONDS = 1000
STALE_SECONDS = 300
GROUP, CONSUMER = "workers", "policy"
"""All workers share one consumer name, since a lost request is sent again, not reclaimed."""


class InferenceQueue:
    """A policy worker's reader. Its reads block, so it has a connection of its own."""

    def __init__(self, bus: RedisClient) -> None:
        self._connection = bus.connection()
        self._taken: list[bytes] = []

    async def aclose(self) -> None:
        await self._connection.close()

    async def take(self, count: int) -> list[tuple[Ticket | None, InferenceRequest, bool]]:
        """Each request with its ticket, and whether it was sent before."""
        stream = keys.INFERENCE
        # With nothing else to delete, drop what a worker took and did not live to delete.
        stale = int((time.time() - STALE_SECONDS) * 1000)
        delete: Command = (
            ("XDEL", stream, *self._taken) if self._taken else ("XTRIM", stream, "MINID", stale)
        )
        group = ("GROUP", GROUP, CONSUMER, "NOACK", "COUNT", count)
        read = ("XREADGROUP", *group, "BLOCK", BLOCK_MILLISECONDS, "STREAMS", stream, ">")
        _, reply = await self._connection.exchange([delete, read])
        self._taken = []
        if isinstance(reply, ResponseError):  # The bus is new, or was wiped.
            await self._connection.exchange([("XGROUP", "CREATE", stream, GROUP, 0, "MKSTREAM")])
            return []
        entries = entries_of(reply)
        self._taken = [entry_id for entry_id, _ in entries]
        calls = [wire.load(Message, data) for _, (_, data) in entries]
        return [(call.ticket, wire.read(Infer, call.body).request, call.repeated) for call in calls]


async def mark_served(bus: RedisClient, device: str, seconds: float) -> None:
    await SCRIPTS.run(bus, "bus_devices", [keys.INFERENCE_DEVICES], device, seconds)


async def devices(bus: RedisClient) -> list[str]:
    """Each kind of device on which a policy worker answers on this bus."""
    found = await SCRIPTS.run(bus, "bus_devices", [keys.INFERENCE_DEVICES])
    return [device.decode() for device in found]
