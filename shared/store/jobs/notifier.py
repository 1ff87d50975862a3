"""Wake-up calls about jobs. A ring only saves waiting: listeners also look for themselves."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from scrimmage.shared.runtime.redis_client import BLOCK_MILLISECONDS, RedisClient, entries_of
from scrimmage.shared.runtime.tasks import forever
from scrimmage.shared.store import keys

ANY_JOB = "*"
NEW_JOB = "new"


class JobNotifier:
    """One reader of a role's bell, fanned out to all who listen in this process."""

    def __init__(self, store: RedisClient, role: str) -> None:
        self._store, self._key = store, keys.notifier(role)
        self._listeners: dict[str, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        """An event that is set at each ring about a job's id, NEW_JOB or ANY_JOB."""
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
                "XREAD", "BLOCK", BLOCK_MILLISECONDS, "STREAMS", self._key, cursor
            )
            for entry_id, (_, topic) in entries_of(reply):
                cursor = entry_id
                for name in (topic.decode(), ANY_JOB):
                    for event in self._listeners.get(name, ()):
                        event.set()

        async with self._store.connection() as reader:
            await forever(read)
