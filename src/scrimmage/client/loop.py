"""An event loop in a thread, so that blocking calls also work inside a notebook's running loop."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Iterator
from typing import Any, NoReturn, TypeVar

from scrimmage.shared.contracts.errors import ScrimmageError

try:
    from uvloop import new_event_loop
except ImportError:  # uvloop has no build for Windows.
    from asyncio import new_event_loop  # type: ignore[assignment]

Result = TypeVar("Result")

UNWIND_SECONDS = 5
_WAKE_SECONDS = 0.25
"""Waits are short, because a signal that arrives just before one is handled only after it."""


class BackgroundLoop:
    def __init__(self) -> None:
        self._loop = new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, daemon=True, name="scrimmage"
        )
        self._thread.start()

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        """Begin `work` without waiting for it, or drop it if the loop is closed."""
        if self.closed:
            work.close()
        else:
            asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Awaitable[Result]) -> Result:
        """Wait for `work`. Ctrl-C cancels it, and lets it clean up."""
        if self.closed:
            _refuse(work, "client_closed", "This client is closed. Connect again.")
        if threading.current_thread() is self._thread:  # Waiting here would deadlock.
            message = "A `progress` function cannot call its own client. Loop over `results`."
            _refuse(work, "client_busy", message)
        # A plain lock is used, because Ctrl-C can leave a Future's own lock held.
        ended = threading.Lock()
        tasks = list[asyncio.Future[Result]]()
        ended.acquire()

        def begin() -> None:
            tasks.append(asyncio.ensure_future(work))
            tasks[0].add_done_callback(lambda _: ended.release())

        def cancel() -> None:
            if tasks:
                tasks[0].cancel()
            else:
                ended.release()

        try:
            self._loop.call_soon_threadsafe(begin)
            while not ended.acquire(timeout=_WAKE_SECONDS):
                pass
        except BaseException:
            if not (tasks and tasks[0].done()):
                self._loop.call_soon_threadsafe(cancel)
                ended.acquire(timeout=UNWIND_SECONDS)
            raise
        return tasks[0].result()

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
