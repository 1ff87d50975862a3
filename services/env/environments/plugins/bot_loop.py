"""The event loop on which bots' moves are awaited, and the tracebacks of moves that go wrong."""

import asyncio
import inspect
import signal
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from scrimmage.services.env.environments.plugins.agent import ServerFault, detached

Result = TypeVar("Result")

_MAX_FRAMES = 8
_MAX_THREADS = 1024
_OUR_FOLDER = Path(__file__).parent


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop serves the process, so that bots may keep connections between moves."""
    return asyncio.new_event_loop()


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, "agent")


def begin(answer: Awaitable[Any]) -> asyncio.Task[Any]:
    """A task that gives the answer, or a ServerFault. It advances only during `complete`."""
    return _event_loop().create_task(_awaited(answer))


def in_thread(function: Callable[..., Any], *arguments: Any) -> Awaitable[Any]:
    return _event_loop().run_in_executor(_threads(), function, *arguments)


def complete(work: Coroutine[Any, Any, Result]) -> Result:
    """Run the bots' event loop. It needs a thread of its own where a notebook's loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_event_loop().run_until_complete, work).result()
    return _event_loop().run_until_complete(work)


async def _awaited(answer: Any) -> Any:
    try:
        while inspect.isawaitable(answer):  # A function in a thread may return a coroutine.
            answer = await answer
    except ServerFault as fault:
        return fault
    return detached(answer)


@contextmanager
def with_tracebacks() -> Iterator[None]:
    """Say where a bot was when it raised, or when its time ran out."""
    before = signal.signal(signal.SIGALRM, _print_stack)
    try:
        yield
    except Exception as error:
        error.add_note(_formatted(traceback.walk_tb(error.__traceback__)))
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _print_stack(_: int, frame: FrameType | None) -> None:
    frames = list(traceback.walk_stack(frame))[::-1]
    loop = _event_loop()
    tasks: list[Any] = [task.get_coro() for task in asyncio.all_tasks(loop)]
    awaiting: Any = next((each for each in tasks if each.__name__ == _awaited.__name__), None)
    if awaiting and not asyncio.current_task(loop):
        frames = []
        while getattr(awaiting, "cr_frame", None):
            frames.append((awaiting.cr_frame, awaiting.cr_frame.f_lineno))
            awaiting = awaiting.cr_await
    print(_formatted(frames), file=sys.stderr, flush=True)


def _formatted(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The frames that lie below the last of this folder's."""
    own: list[tuple[FrameType, int]] = []
    for frame, line in frames:
        is_ours = Path(frame.f_code.co_filename).parent == _OUR_FOLDER
        own = [] if is_ours else [*own, (frame, line)]
    lines = "".join(traceback.StackSummary.extract(iter(own[-_MAX_FRAMES:])).format())
    return f"\nTraceback (most recent call last):\n{lines.rstrip()}" if own else ""
