"""Finds the work that kills its workers, so that it fails and the rest goes on.

A worker writes a mark for each job or request that it works on, and removes the mark when it
stops. A dead worker's mark counts as a failed attempt, unless the work has advanced since. One
death counts against all the work that the worker had. To find the cause, work that has failed
twice is retried one item at a time.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime.heartbeats import SCRIPTS
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node, workers_died
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import retry_unavailable

MAX_ATTEMPTS = 5
FIRST_SOLO_ATTEMPT = 3
"""From this attempt on, a worker retries only one such item at a time."""
ALONE_SECONDS = 30
"""The longest that one such retry may block the next, if it neither advances nor crashes."""
MARK_SECONDS = 3600
"""Marks expire this long after the last was written."""

Progress = Callable[[], Awaitable[int]]


async def _no_progress() -> int:
    return 0


class Attempts:
    def __init__(self, node: Node, role: Role) -> None:
        self._node = node
        self._role = role
        self._trying_alone = asyncio.Lock()
        self._waiting_to_try_alone = 0

    async def is_taken(self, subject: str) -> bool:
        """Whether another live worker is working on `subject`."""
        return bool(await self._run("is_taken", subject, self._node.id))

    @asynccontextmanager
    async def of(self, subject: str, progress: Progress = _no_progress) -> AsyncIterator[None]:
        """One attempt at `subject`. Raises ScrimmageError if too many have ended in a death."""
        reached = await progress()
        attempt = await self._run("attempt", subject, reached)
        if attempt > MAX_ATTEMPTS:
            raise workers_died(self._role, MAX_ATTEMPTS)
        alone = attempt >= FIRST_SOLO_ATTEMPT and await self._wait_to_try_alone()

        def let_others_try() -> None:
            nonlocal alone
            if alone:
                alone = False
                self._trying_alone.release()

        async def keep_mark(attempt: int, reached: int) -> None:
            began = marked = time.monotonic()
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                before = reached
                reached = await retry_unavailable(progress)
                now = time.monotonic()
                if reached != before or now - began > ALONE_SECONDS:
                    # Another retry starts now, so a death must not count against this one.
                    if alone and self._waiting_to_try_alone:
                        attempt -= 1
                        marked = -math.inf
                    let_others_try()
                if now - began > settings().call_seconds:  # It is idle, and harms nobody.
                    self._node.store.send("DEL", self._key(subject))
                    before = -1
                if reached != before:
                    attempt = 1
                    began = now
                if reached != before or now - marked > MARK_SECONDS / 4:
                    marked = now
                    self._mark(subject, attempt, reached).cancel()

        keeping = asyncio.create_task(keep_mark(attempt, reached))
        try:
            with suppress(Unavailable):  # The work itself must meet a full store, and say so.
                await self._mark(subject, attempt, reached)
            yield
        finally:
            keeping.cancel()
            let_others_try()
            self._node.store.send("HDEL", self._key(subject), self._node.id)

    async def _wait_to_try_alone(self) -> bool:
        self._waiting_to_try_alone += 1
        try:
            return await self._trying_alone.acquire()
        finally:
            self._waiting_to_try_alone -= 1

    async def _run(self, script: str, subject: str, argument: str | int) -> int:
        used = [self._key(subject), keys.WORKERS]
        return await SCRIPTS.run(self._node.store, script, used, argument)

    def _mark(self, subject: str, attempt: int, reached: int) -> asyncio.Future[int]:
        store = self._node.store
        key = self._key(subject)
        written = store.call("HSET", key, self._node.id, f"{attempt} {reached}")
        store.send("EXPIRE", key, MARK_SECONDS)
        return written

    def _key(self, subject: str) -> str:
        return keys.attempts(self._role, subject)
