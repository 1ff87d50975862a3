"""How many jobs a worker plays at once. With more, they take turns shard by shard."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

ASSURED = 8
"""This many jobs may always play at once."""
MOST = 64
SPARE_MEMORY = 0.25
"""For any further job, this fraction of the memory must be free, since each job holds some."""


class JobLimit:
    def __init__(self) -> None:
        self._taken = 0
        self.waiting = 0
        self._first_in_line = asyncio.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self.waiting += 1
        try:
            async with self._first_in_line:
                while not self._has_room():  # Nothing announces free memory, so this polls.
                    await asyncio.sleep(0.02)
        finally:
            self.waiting -= 1
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1

    def _has_room(self) -> bool:
        if not ASSURED <= self._taken < MOST:
            return self._taken < ASSURED
        import psutil

        memory = psutil.virtual_memory()
        return memory.available > SPARE_MEMORY * memory.total
