"""A worker's children: started when needed, shared among live sessions, and kept for reuse."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeVar

from scrimmage.services.env.environments.foreign import Manifest, load_plugins
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.child import ChildProcess
from scrimmage.services.env.environments.isolation.launching import LaunchedChild
from scrimmage.services.env.environments.isolation.opened_files import OpenedFiles
from scrimmage.services.env.environments.isolation.server import ChildServer
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.settings import settings

Result = TypeVar("Result")

START_SECONDS = 1.0
"""About what a new child costs. If a child was started or freed more recently than this, jobs are
short, and it pays to wait for the next child that comes free."""
MAX_WAIT_SECONDS = 5.0
MOST_AT_FULL_PRIORITY = 2
"""With more children than this at work, older ones get a low priority, so short jobs stay quick."""
MIN_SETUP_SECONDS = 20.0
"""Setting up gets at least this long, because imports take longer than a step may."""


@dataclass(eq=False)
class PooledChild:
    process: ChildProcess
    group: str | None
    """The id of the environments that may share it, or None if it is not shared."""
    slots: int = 0
    failed: bool = False
    """Foreign code has failed in it, so it is not kept for reuse."""
    last_env: str | None = None
    """The id of the environment that it last held, whose imports and copies are warm."""
    loading: threading.Lock = field(default_factory=threading.Lock)
    manifest: Manifest | None = None
    """What its plug-ins registered, once it has loaded them."""

    def set_up(self, doing: str, function: Callable[..., Result], *args: Any) -> Result:
        """Call a function in the child. `doing` says what it does, for the message if it fails."""
        body = self.prepare(doing, protocol.NO_HANDLE, ChildServer.set_up, function, *args)
        return wire.read(protocol.result_type(function), wire.unpack(body))

    def prepare(self, doing: str, handle: int, method: Callable[..., Any], *args: Any) -> bytes:
        """Make a request that belongs to no episode, and wait for the body of its reply."""
        seconds = max(settings().step_seconds, MIN_SETUP_SECONDS)
        reply = self.process.request(seconds, handle, method, *args).result()
        if reply.fault:
            self.failed = True
            raise ScrimmageError("env_failed", f"{doing} failed: {reply.fault.cause}", 422)
        if reply.error:
            raise protocol.read_error(reply.error)
        return reply.body


class ChildPool:
    def __init__(
        self, plugins: Sequence[str], digest: str, spare: LaunchedChild | None = None
    ) -> None:
        """`spare` is a child that was launched ahead of time. It becomes the first one."""
        self._spare = spare
        self._plugins = list(plugins)
        self._digest = digest
        self._lock = threading.Condition()
        self._changed_at = 0.0
        self._busy: list[PooledChild] = []
        self._idle: list[PooledChild] = []
        self._closed = False
        self.files = OpenedFiles()
        """What the children have read since the last renewal."""

    def acquire(
        self, slots: int = 1, env: str | None = None, shared_capacity: int = 0
    ) -> PooledChild:
        """A child with its plug-ins loaded, for `env` if that is given.

        Those who give a `shared_capacity` share a child, up to so many slots.
        """
        group = env if shared_capacity else None
        with self._lock:
            if group is None:
                self._wait_for_idle()
            if self._closed:
                raise Unavailable("worker_stopping", "The env worker is stopping. Try again.")
            child = self._joinable(group, shared_capacity - slots) or self._unused(group, env)
            child.slots += slots
        try:
            with child.loading:
                if child.manifest is None:
                    child.manifest = child.set_up(
                        "Loading the plug-ins", load_plugins, self._plugins, self._digest
                    )
        except BaseException:
            child.failed = True
            self.release(child, slots)
            raise
        return child

    def release(self, child: PooledChild, slots: int = 1) -> None:
        with self._lock:
            child.slots -= slots
            if child.slots or self._closed:
                return
            self._busy.remove(child)
            surplus = [child]
            if self._is_current(child) and not (child.failed or child.process.has_low_priority):
                self._idle.append(child)
                surplus = self._over_the_bound()
                self.expect_release()
            self._lock.notify_all()
        for each in surplus:
            each.process.stop()

    def expect_release(self) -> None:
        """Say that a child is about to come free, so that the next job starts no other."""
        self._changed_at = time.monotonic()

    def renew(self) -> None:
        """Give no more work to the children that exist. Those at work finish it."""
        with self._lock:
            self.files = OpenedFiles()
            idle = self._idle
            self._idle = []
        for child in idle:
            child.process.stop()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            children = self._idle + self._busy
            self._idle = []
            self._busy = []
            spare = self._spare
            self._spare = None
        for child in children:
            child.process.stop()
        if spare:
            ChildProcess(self.files, spare).stop()

    def _is_current(self, child: PooledChild) -> bool:
        return child.process.alive and child.process.files is self.files

    def _wait_for_idle(self) -> None:
        latest = time.monotonic() + MAX_WAIT_SECONDS
        while not self._idle and any(child.group is None for child in self._busy):
            left = min(self._changed_at + START_SECONDS, latest) - time.monotonic()
            if left <= 0:
                return
            self._lock.wait(left)

    def _over_the_bound(self) -> list[PooledChild]:
        """Remove the children that have been idle longest, until the rest fit in memory."""
        sizes = [child.process.resident_bytes() for child in self._idle]
        count = sum(kept > settings().idle_children_bytes for kept in accumulate(reversed(sizes)))
        surplus = self._idle[:count]
        del self._idle[:count]
        return surplus

    def _joinable(self, group: str | None, most_slots: int) -> PooledChild | None:
        in_group = (child for child in self._busy if group is not None and child.group == group)
        return next((x for x in in_group if x.slots <= most_slots and self._is_current(x)), None)

    def _unused(self, group: str | None, env: str | None) -> PooledChild:
        self._idle.sort(key=lambda child: env is not None and child.last_env == env)
        while self._idle and not self._idle[-1].process.alive:
            self._idle.pop().process.stop()
        if self._idle:
            child = self._idle.pop()
        else:
            starting = [x for x in self._busy if x.manifest is None and x.group is None]
            if len(starting) >= MOST_AT_FULL_PRIORITY:
                for earlier in starting:
                    earlier.process.lower_priority()
            spare = self._spare if self._spare and self._spare.process.poll() is None else None
            self._spare = None
            child = PooledChild(ChildProcess(self.files, spare), group)
            self._changed_at = time.monotonic()
        child.group = group
        child.last_env = env or child.last_env
        child.process.forget_stderr()
        self._busy.append(child)
        return child
