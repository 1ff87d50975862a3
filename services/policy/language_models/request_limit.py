"""How many requests a language model's server is sent at once."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class RequestLimit:
    """A limit that is halved by each time-out, and grows back while replies come in good time.

    A server that answers one request at a time keeps the others in a queue, where they time out.
    """

    def __init__(self, most: int, seconds: float) -> None:
        self._most = most
        self._seconds = seconds
        self._limit = float(most)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Wait for a turn, in the order of arrival. Raises TimeoutError if it takes too long."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            began = time.monotonic()
            async with asyncio.timeout(self._seconds):
                yield
            if time.monotonic() - began < self._seconds / 2:
                self._limit = min(self._limit + 1 / self._limit, self._most)
        except TimeoutError:
            self._limit = max(self._limit / 2, 1)
            raise
        finally:
            if not turn.cancelled():
                self._in_flight -= 1
                self._admit()

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self._limit):
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(None)
