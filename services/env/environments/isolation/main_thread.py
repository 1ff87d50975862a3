"""Runs an event loop and foreign code in turns, on one thread.

Foreign code may need the main thread, for signals or graphics, and may run an event loop of its
own, which asyncio forbids inside another. So the play loop's is paused while foreign code runs.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")


class MainThread:
    def __init__(self) -> None:
        # asyncio's own loop stops and starts several times faster than uvloop does.
        self._loop = asyncio.SelectorEventLoop()
        self._waiting: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._current: asyncio.Future[Any] | None = None
        """What waits for the work that is being done."""

    def run(self, main: Coroutine[Any, Any, Result]) -> Result:
        """Run `main` to its end, and meanwhile all the work that is given to `call`."""
        task = self._loop.create_task(main)
        task.add_done_callback(lambda _: self._loop.stop())
        while not task.done():
            self._loop.run_forever()
            while self._waiting:
                self._settle(*self._waiting.popleft())
        return task.result()

    def call(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """Have `work` called while no event loop is running."""
        future = self._loop.create_future()
        self._waiting.append((work, future))
        self._loop.stop()
        return future

    def wait(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        """Let the event loop run until `coroutine` ends. It is for work that was given to `call`.

        Other such work does not begin meanwhile. If the caller is cancelled, so is `coroutine`.
        """
        assert self._current
        task = self._loop.create_task(coroutine)
        task.add_done_callback(lambda _: self._loop.stop())
        self._current.add_done_callback(lambda _: task.cancel())
        while not task.done():
            self._loop.run_forever()
        return task.result()

    def _settle(self, work: Callable[[], Result], future: asyncio.Future[Result]) -> None:
        if future.cancelled():
            return
        self._current = future
        outcome: Callable[[], object]
        try:
            outcome = partial(future.set_result, work())
        except asyncio.CancelledError:
            outcome = future.cancel
        except Exception as error:
            outcome = partial(future.set_exception, error)
        self._current = None
        if not future.cancelled():
            outcome()
