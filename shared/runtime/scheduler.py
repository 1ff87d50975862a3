"""Shares one process's time between jobs, and lets live steps go first.

A job computes in turns: an environment's step, or a network's pass. The waiting job that has had
the least time goes next. Long turns run in threads and queue apart, so no short turn waits for one.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

Result = TypeVar("Result")

SHORT_SECONDS = 0.02
"""A turn that takes longer than this is a long one."""
LONG_SECONDS = 0.5
"""The next long turn starts anyway once the last has run this long, for each that is running."""
GRACE_SECONDS = 0.003
"""How long the others wait for the next turn of the job that is furthest behind."""
HEAD_START_SECONDS = 2.0
"""How much time a small job may take before it shares with the others."""
STARVED_SECONDS = 2.0
"""A job that has waited this long goes first, however many small ones come."""
LIVE_SECONDS = 0.05
"""Jobs stop waiting for a live step after this long, since they are not what slows it."""
LIVE_WAIT_SECONDS = 0.015
"""The longest that a turn waits for live steps, so that busy sessions cannot starve a job."""


@dataclass(eq=False)
class Share:
    """One job's account."""

    used: float
    """Its seconds so far, on a scale on which all jobs are compared."""
    head_start: float = 0.0
    thread_seconds: float = 0.0
    """What its turns in threads have lately taken at most."""


@dataclass(eq=False)
class _Turn:
    share: Share
    long: bool
    since: float = field(default_factory=time.monotonic)
    """When it was asked for, and then when it began."""
    granted: asyncio.Future[None] | None = None


current_share: ContextVar[Share | None] = ContextVar("share", default=None)
"""Whose time a task spends. Work without a share, such as a live step, never waits."""


class Scheduler:
    def __init__(self) -> None:
        self._waiting: list[_Turn] = []
        self._running: set[_Turn] = set()
        self._level = 0.0
        """The most that any job had used when it was given a turn."""
        self._live, self._live_until = 0, 0.0
        self._last: Share | None = None
        """The job that had the last short turn."""
        self._last_ended = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def share(self, *, small: bool = False) -> Share:
        head_start = HEAD_START_SECONDS if small else 0.0
        return Share(self._level - head_start, head_start)

    @contextmanager
    def live_step(self) -> Iterator[None]:
        """Hold jobs back, or a live step would wait for a batch at its every await."""
        self._live, self._live_until = self._live + 1, time.monotonic() + LIVE_SECONDS
        try:
            yield
        finally:
            self._live -= 1
            if self._waiting and not self._live:
                self._dispatch()

    async def run(self, work: Callable[[], Result], *, threaded: bool) -> Result:
        """Call `work` in the current share's turn: in a thread, or else in the event loop."""
        if (share := current_share.get()) is None:
            return await asyncio.to_thread(work) if threaded else work()
        # A job that was idle has saved no time up.
        share.used = max(share.used, self._level - share.head_start - SHORT_SECONDS)
        turn = _Turn(share, long=threaded and share.thread_seconds > SHORT_SECONDS)
        self._waiting.append(turn)
        self._dispatch()
        try:
            if turn not in self._running:
                turn.granted = asyncio.get_running_loop().create_future()
                await turn.granted
            return await asyncio.to_thread(work) if threaded else work()
        finally:
            self._end(turn, threaded)

    def _end(self, turn: _Turn, threaded: bool) -> None:
        if turn not in self._running:
            self._waiting.remove(turn)
            return
        self._running.remove(turn)
        share, now = turn.share, time.monotonic()
        share.used += now - turn.since
        if threaded:
            share.thread_seconds = max(now - turn.since, 0.9 * share.thread_seconds)
        if not turn.long:
            self._last, self._last_ended = share, now
        if self._waiting:
            self._dispatch()

    def _dispatch(self) -> None:
        """Begin the next short and the next long turn, or set a timer for when one may begin."""
        now, again = time.monotonic(), math.inf
        for long in (False, True):
            if not (queue := [turn for turn in self._waiting if turn.long == long]):
                continue
            starved = now - queue[0].since > STARVED_SECONDS
            turn = queue[0] if starved else min(queue, key=lambda turn: turn.share.used)
            start = self._long_start(now) if long else self._short_start(turn)
            if start <= now:
                self._begin(turn, now)
                start = now + SHORT_SECONDS if len(queue) > 1 else math.inf
            again = min(again, start)
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        # The loop's timers count whole milliseconds, and one that came early would spin.
        delay = max(again - now, 0.001)
        self._timer = None if again == math.inf else loop.call_later(delay, self._dispatch)

    def _begin(self, turn: _Turn, now: float) -> None:
        self._waiting.remove(turn)
        self._running.add(turn)
        turn.since = now
        if not turn.long:
            self._level = max(self._level, turn.share.used)
        if turn.granted and not turn.granted.done():
            turn.granted.set_result(None)

    def _short_start(self, turn: _Turn) -> float:
        times = [other.since + SHORT_SECONDS for other in self._running if not other.long]
        if self._live:
            waited_from = max(turn.since, self._last_ended)
            times.append(min(self._live_until, waited_from + LIVE_WAIT_SECONDS))
        if self._last and self._last.used < turn.share.used - SHORT_SECONDS:
            times.append(min(self._last_ended + GRACE_SECONDS, turn.since + STARVED_SECONDS))
        return max(times, default=0.0)

    def _long_start(self, now: float) -> float:
        began = [x.since for x in self._running if x.long or now - x.since > SHORT_SECONDS]
        return max(began) + LONG_SECONDS * len(began) if began else 0.0
