"""Notifications that a job has changed. Listeners also poll, so a lost one only delays them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.redis_client import IDLE_SECONDS, RedisClient, entries_of
from scrimmage.shared.runtime.tasks import forever
from scrimmage.shared.store import keys

ANY_JOB = "*"
NEW_JOB = "new"


class JobNotifier:
    """Reads a role's notifications once for all the listeners in this process."""

    def __init__(self, redis: RedisClient, role: Role) -> None:
        self._redis = redis
        self._key = keys.notifier(role)
        self._listeners: dict[str, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        """An event that each notification sets. `topic` is a job's id, NEW_JOB or ANY_JOB."""
        event = asyncio.Event()
        self._listeners[topic].add(event)
        try:
            yield event
        finally:
            self._listeners[topic].discard(event)
            if not self._listeners[topic]:
                del self._listeners[topic]

    async def serve(self) -> None:
        cursor = b"0"

        async def read() -> None:
            nonlocal cursor
            reply = await reader.call(
                "XREAD", "BLOCK", 1000 * IDLE_SECONDS, "STREAMS", self._key, cursor
            )
            for entry_id, (_, topic) in entries_of(reply):
                cursor = entry_id
                for name in (topic.decode(), ANY_JOB):
                    for event in self._listeners.get(name, ()):
                        event.set()

        async with self._redis.connection() as reader:
            await forever(read)
