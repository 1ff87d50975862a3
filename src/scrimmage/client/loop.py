"""An event loop in a thread, so that blocking calls also work inside a notebook's running loop."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Iterator
from concurrent.futures import Future
from typing import NoReturn, TypeVar

import uvloop

from scrimmage.shared.errors import ScrimmageError

Result = TypeVar("Result")

UNWIND_SECONDS = 5


class BackgroundLoop:
    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, daemon=True, name="scrimmage"
        )
        self._thread.start()

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def start(
        self, work: Awaitable[Result], ended: threading.Event | None = None
    ) -> Future[Result]:
        """Begin `work` without waiting for it. `ended` is set once it has wholly unwound."""

        async def run() -> Result:
            try:
                return await work
            finally:
                if ended:
                    ended.set()

        if self.closed:
            _refuse(work, "client_closed", "This client is closed. Connect again.")
        return asyncio.run_coroutine_threadsafe(run(), self._loop)

    def run(self, work: Awaitable[Result]) -> Result:
        """Wait for `work`. Ctrl-C cancels it, and lets it clean up."""
        if threading.current_thread() is self._thread:  # It would wait for itself.
            message = "A `progress` function cannot call its own client. Loop over `results`."
            _refuse(work, "client_busy", message)
        ended = threading.Event()
        future = self.start(work, ended)
        try:
            return future.result()
        except BaseException:
            if future.cancel():
                ended.wait(UNWIND_SECONDS)
            raise

    def iterate(self, items: AsyncGenerator[Result, None]) -> Iterator[Result]:
        try:
            while True:
                yield self.run(anext(items))
        except StopAsyncIteration:
            return
        finally:
            if not self.closed:
                self.run(items.aclose())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _refuse(work: Awaitable[object], code: str, message: str) -> NoReturn:
    if asyncio.iscoroutine(work):
        work.close()
    raise ScrimmageError(code, message)
