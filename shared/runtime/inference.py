"""The inference queues on the bus. Env workers add to them with `Rpc.call`.

Two kinds of device may give other bits, so each kind has a queue, and a job's requests go to one of
those. Every policy worker also reads the common queue, which live sessions and replays use.
"""

import time

from redis.exceptions import ResponseError

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.messages.batches import InferenceRequest
from scrimmage.shared.contracts.messages.calls import Infer
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime.connection import Command
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.rpc import Message, Ticket
from scrimmage.shared.runtime.scripts import Scripts

SCRIPTS = Scripts(__file__)
COMMON_QUEUE = keys.INFERENCE
BLOCK_MILLISECONDS = 1000
STALE_SECONDS = 300
GROUP = "workers"
CONSUMER = "policy"
"""All workers share one consumer name, since a lost request is sent again, not reclaimed."""


def queue_on(device: str) -> str:
    """The queue that only the policy workers with this kind of device read."""
    return keys.inference_on(device)


class InferenceQueue:
    """A policy worker's reader. Its reads block, so it has a connection of its own."""

    def __init__(self, bus: RedisClient, device: str) -> None:
        self._connection = bus.connection()
        self._streams = (queue_on(device), COMMON_QUEUE)
        self._deletions: list[Command] = []
        """They remove the entries of the last read."""

    async def aclose(self) -> None:
        await self._connection.close()

    async def take(self, count: int) -> list[tuple[Ticket | None, InferenceRequest, bool]]:
        """Each request with its ticket, and whether it was sent before."""
        # With nothing else to delete, drop what a worker took and did not live to delete.
        stale = int((time.time() - STALE_SECONDS) * 1000)
        deletions = self._deletions or [("XTRIM", each, "MINID", stale) for each in self._streams]
        group = ("GROUP", GROUP, CONSUMER, "NOACK", "COUNT", count, "BLOCK", BLOCK_MILLISECONDS)
        read = ("XREADGROUP", *group, "STREAMS", *self._streams, ">", ">")
        *_, reply = await self._connection.exchange([*deletions, read])
        self._deletions = []
        if isinstance(reply, ResponseError):  # The bus is new, or was wiped.
            await self._connection.exchange(
                [("XGROUP", "CREATE", stream, GROUP, 0, "MKSTREAM") for stream in self._streams]
            )
            return []
        calls = []
        for stream, entries in reply or ():
            self._deletions.append(("XDEL", stream, *(entry_id for entry_id, _ in entries)))
            calls += [wire.load(Message, data) for _, (_, data) in entries]
        return [(call.ticket, wire.read(Infer, call.body).request, call.repeated) for call in calls]


async def mark_served(bus: RedisClient, device: str, seconds: float) -> None:
    await SCRIPTS.run(bus, "bus_devices", [keys.INFERENCE_DEVICES], device, seconds)


async def devices(bus: RedisClient) -> list[str]:
    """Each kind of device on which a policy worker answers on this bus."""
    found = await SCRIPTS.run(bus, "bus_devices", [keys.INFERENCE_DEVICES])
    return [device.decode() for device in found]
