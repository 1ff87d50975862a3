"""Shares one process's time between jobs and live sessions.

A job computes in turns: an environment's step, or a network's pass. Live steps go first, then small
jobs that have just begun, and then the job that has had the least time. Long turns run in threads
and queue apart, so that no short turn waits for one.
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
"""Long turns run one at a time, but the next waits only this long for each one that is running."""
FAVOUR_SECONDS = 2.0
"""How long a small job goes first. If it takes longer, the other jobs are not what slows it."""
LIVE_SECONDS = 0.05
"""Jobs stop waiting for a live step after this long, since they are not what slows it."""
LIVE_WAIT_SECONDS = 0.015
"""The longest that a turn waits for live steps, so that busy sessions cannot starve a job."""


@dataclass(eq=False)
class Share:
    """One job's share of the process: how much time the job has used."""

    scheduler: "Scheduler"
    used: float = 0.0
    """Its seconds so far, on a scale on which all jobs are compared."""
    thread_seconds: float = 0.0
    """What its turns in threads have lately taken at most."""


@dataclass(eq=False)
class _Turn:
    share: Share
    threaded: bool
    long: bool
    since: float = field(default_factory=time.monotonic)
    """When it was asked for, and then when it began."""
    granted: asyncio.Future[None] | None = None


current_share: ContextVar[Share | None] = ContextVar("share", default=None)
"""Whose time a task spends. Work without a share, such as a live step, never waits."""


async def take_turn(
    work: Callable[[], Result], *, threaded: bool, seconds: float | None = None
) -> Result:
    """Call `work` when it is the current share's turn. In a thread, it may take `seconds`."""
    share = current_share.get()
    turn = share.scheduler.ask(share, threaded) if share else None
    try:
        if turn and turn.granted:
            await turn.granted
            turn.since = time.monotonic()  # Other tasks may have run since it was granted.
        return await asyncio.wait_for(asyncio.to_thread(work), seconds) if threaded else work()
    finally:
        if turn:
            turn.share.scheduler.end(turn)


class Scheduler:
    def __init__(self) -> None:
        self._waiting: list[_Turn] = []
        self._running: set[_Turn] = set()
        self._level = 0.0
        """The most that any job had used when it was given a short turn."""
        self._short_ended = 0.0
        self._live = 0
        self._live_until = 0.0
        self._favoured: set[Share] = set()
        self._pause_began = self._pause_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._last: Share | None = None
        self._dispatch_due = False

    @contextmanager
    def live_step(self) -> Iterator[None]:
        """Hold jobs back during a live step, which would otherwise wait for them at each await."""
        self._live += 1
        self._live_until = time.monotonic() + LIVE_SECONDS
        try:
            yield
        finally:
            self._live -= 1
            if self._waiting and not self._live:
                self._dispatch()

    @contextmanager
    def favouring(self, share: Share) -> Iterator[None]:
        """Pause the other jobs for a small one, for at most half of their time in all.

        Every worker pauses them, since any worker's requests can delay the small job's on the bus.
        """

        def stop() -> None:
            self._favoured.discard(share)
            if not self._favoured:
                self._pause_until = min(self._pause_until, time.monotonic())
            self._dispatch()

        self._favoured.add(share)
        timer = asyncio.get_running_loop().call_later(FAVOUR_SECONDS, stop)
        try:
            yield
        finally:
            timer.cancel()
            stop()

    def ask(self, share: Share, threaded: bool) -> _Turn:
        """A turn, with `granted` to await if it could not begin at once."""
        share.used = max(share.used, self._level - SHORT_SECONDS)  # Idle time is not saved up.
        turn = _Turn(share, threaded, long=threaded and share.thread_seconds > SHORT_SECONDS)
        self._waiting.append(turn)
        if share is self._last and len(self._waiting) == 1:
            self._dispatch()
        else:
            self._dispatch_soon()
        if turn not in self._running:
            turn.granted = asyncio.get_running_loop().create_future()
        return turn

    def end(self, turn: _Turn) -> None:
        if turn not in self._running:
            self._waiting.remove(turn)
            return
        self._running.remove(turn)
        share = turn.share
        now = time.monotonic()
        share.used += now - turn.since
        if turn.threaded:
            share.thread_seconds = max(now - turn.since, 0.9 * share.thread_seconds)
        if not turn.long:
            self._short_ended = now
        if self._waiting:
            self._dispatch_soon()

    def _dispatch_soon(self) -> None:
        """Dispatch after one pass of the event loop, so that every job can first ask for a turn."""
        if self._timer:
            self._timer.cancel()
        if not self._dispatch_due:
            self._dispatch_due = True
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._dispatch)

    def _dispatch(self) -> None:
        """Begin the next short and the next long turn, or set a timer for when one may begin."""
        now = time.monotonic()
        again = math.inf
        self._dispatch_due = False
        # Until a job's first turn ends, only the time that it has taken shows that they are long.
        slow = {turn.share for turn in self._running if now >= turn.since + SHORT_SECONDS}
        if slow:
            for turn in self._waiting:
                turn.long = turn.long or (turn.threaded and turn.share in slow)
        for long in (False, True):
            if not (queue := [turn for turn in self._waiting if turn.long == long]):
                continue
            paused_until = self._paused_until(now)
            ahead = self._favoured if now < paused_until else ()
            turn = min(queue, key=lambda turn: (turn.share not in ahead, turn.share.used))
            start = self._long_start(now) if long else self._short_start(turn)
            if turn.share not in ahead:
                start = max(start, paused_until)
            if start <= now:
                self._begin(turn, now)
                start = now + SHORT_SECONDS if len(queue) > 1 else math.inf
            again = min(again, start)
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if again < math.inf:  # The loop counts whole milliseconds, so a shorter delay would spin.
            delay = max(again - now, 0.001)
            self._timer = asyncio.get_running_loop().call_later(delay, self._dispatch)

    def _begin(self, turn: _Turn, now: float) -> None:
        self._waiting.remove(turn)
        self._running.add(turn)
        turn.since = now
        self._last = turn.share
        if not turn.long and turn.share not in self._favoured:
            self._level = max(self._level, turn.share.used)
        if turn.granted and not turn.granted.done():
            turn.granted.set_result(None)

    def _paused_until(self, now: float) -> float:
        """When the other jobs' pause ends. Between two pauses they play for as long as one took."""
        if self._favoured and now >= 2 * self._pause_until - self._pause_began:
            self._pause_began = now
            self._pause_until = now + FAVOUR_SECONDS
        return self._pause_until

    def _short_start(self, turn: _Turn) -> float:
        times = [other.since + SHORT_SECONDS for other in self._running if not other.long]
        if self._live:
            waited_from = max(turn.since, self._short_ended)
            times.append(min(self._live_until, waited_from + LIVE_WAIT_SECONDS))
        return max(times, default=0.0)

    def _long_start(self, now: float) -> float:
        began = [x.since for x in self._running if x.long or now >= x.since + SHORT_SECONDS]
        return max(began) + LONG_SECONDS * len(began) if began else 0.0
