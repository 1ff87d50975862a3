"""Helpers for background tasks, which must survive faults."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, NoReturn, TypeVar

from scrimmage.shared.contracts.errors import Unavailable

log = logging.getLogger(__name__)
Result = TypeVar("Result")

RETRY_SECONDS = 0.25


async def forever(step: Callable[[], Awaitable[object]]) -> NoReturn:
    """Repeat `step`, pausing after a failure. An outage is logged once."""
    last_logged = None
    while True:
        try:
            await step()
            last_logged = None
        except Unavailable as error:
            if error.code != last_logged:
                log.warning("%s", error)
            last_logged = error.code
            await asyncio.sleep(RETRY_SECONDS)
        except Exception:
            log.exception("Unexpected failure")
            await asyncio.sleep(1)


async def retry_unavailable(attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Repeat an idempotent `attempt` until it succeeds."""
    while True:
        try:
            return await attempt()
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)


def run_now(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """The result of a coroutine that never waits, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    coroutine.close()
    raise RuntimeError(f"{coroutine!r} waited, which takes an event loop")


async def run_until_first(*work: Coroutine[Any, Any, Any]) -> None:
    """Run all of `work` until the first part ends, then cancel the rest. Raises what it raised."""
    tasks = [asyncio.create_task(part) for part in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def gather_or_cancel(work: Iterable[Awaitable[Result]]) -> list[Result]:
    """Await all of `work` at the same time. If one part fails, the others are cancelled."""
    tasks = [asyncio.ensure_future(part) for part in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def wait_or_timeout(event: asyncio.Event, seconds: float) -> None:
    """Wait for `event`, at most `seconds`, and clear it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


class Tasks:
    """Independent tasks. If one fails, that is logged and the others go on."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            if isinstance(error, Unavailable):
                log.warning("%s", error)
            else:
                log.error("Unexpected failure", exc_info=error)
