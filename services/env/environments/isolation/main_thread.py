"""Runs an event loop and foreign code in turns, on one thread.

Foreign code may need the main thread, for signals or graphics, and may run an event loop of its
own, which asyncio forbids inside another. So the play loop's is paused while foreign code runs.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


class MainThread:
    def __init__(self) -> None:
        # asyncio's own loop stops and starts several times faster than uvloop does.
        self._loop = asyncio.SelectorEventLoop()
        self._waiting: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()

    def run(self, main: Coroutine[Any, Any, Result]) -> Result:
        """Run `main` to its end, and meanwhile all the work that is given to `call`."""
        task = self._loop.create_task(main)
        task.add_done_callback(lambda _: self._loop.stop())
        while not task.done():
            self._loop.run_forever()
            while self._waiting:
                _settle(*self._waiting.popleft())
        return task.result()

    def call(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """Have `work` called while no event loop is running."""
        future = self._loop.create_future()
        self._waiting.append((work, future))
        self._loop.stop()
        return future


def _settle(work: Callable[[], Result], future: asyncio.Future[Result]) -> None:
    if future.cancelled():
        return
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
