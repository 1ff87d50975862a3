"""Lets live steps go before runs' batches, with which they share an event loop."""

import asyncio
import time

PRIORITY_SECONDS = 0.05
"""Runs stop waiting for a live step after this long, since they are not what slows it."""
MAX_WAIT_SECONDS = 0.015
"""The longest that a batch waits, so that busy sessions cannot starve a run."""


class Priority:
    """Entered for each live request, which would otherwise wait for a batch at its every await."""

    def __init__(self) -> None:
        self._requests, self._until = 0, 0.0
        self._waiting: list[asyncio.Future[None]] = []

    def __enter__(self) -> None:
        self._requests, self._until = self._requests + 1, time.monotonic() + PRIORITY_SECONDS

    def __exit__(self, *_: object) -> None:
        self._requests -= 1
        if self._waiting and not self._requests:
            self._release()

    async def give_way(self) -> None:
        if self._requests and time.monotonic() < self._until:
            loop = asyncio.get_running_loop()
            self._waiting.append(released := loop.create_future())
            timer = loop.call_later(MAX_WAIT_SECONDS, self._release)
            try:
                await released
            finally:
                timer.cancel()

    def _release(self) -> None:
        waiting, self._waiting = self._waiting, []
        for released in waiting:
            if not released.done():
                released.set_result(None)
