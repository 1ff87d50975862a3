"""A worker's children: started when needed, shared among live sessions, and kept for reuse."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from scrimmage.services.env.environments.contract import EnvironmentLost, SlotError
from scrimmage.services.env.environments.isolation.child import ChildProcess
from scrimmage.services.env.environments.isolation.protocol import LoadPlugins, Manifest
from scrimmage.shared.contracts.calls import Call, Reply
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.settings import settings

MAX_IDLE = 2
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
    loading: threading.Lock = field(default_factory=threading.Lock)
    manifest: Manifest | None = None
    """What its plug-ins registered, once it has loaded them."""


class ChildPool:
    def __init__(self, plugins: Sequence[str], digest: str) -> None:
        self._load = LoadPlugins(list(plugins), digest)
        self._lock = threading.Lock()
        self._busy: list[PooledChild] = []
        self._idle: list[PooledChild] = []
        self._closed = False

    def acquire(self, slots: int = 1, group: str | None = None, capacity: int = 0) -> PooledChild:
        """A child with its plug-ins loaded. A `group` shares one, up to `capacity` slots."""
        with self._lock:
            if self._closed:
                raise Unavailable("worker_stopping", "The env worker is stopping. Try again.")
            child = self._joinable(group, capacity - slots) or self._unused(group)
            child.slots += slots
        try:
            with child.loading:
                if child.manifest is None:
                    child.manifest = set_up(child, "Loading the plug-ins", self._load)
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
            if not child.failed and len(self._idle) < MAX_IDLE and child.process.alive:
                self._idle.append(child)
                return
        child.process.stop()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            children, self._idle, self._busy = self._idle + self._busy, [], []
        for child in children:
            child.process.stop()

    def _joinable(self, group: str | None, most_slots: int) -> PooledChild | None:
        in_group = (child for child in self._busy if group is not None and child.group == group)
        return next((x for x in in_group if x.slots <= most_slots and x.process.alive), None)

    def _unused(self, group: str | None) -> PooledChild:
        while self._idle and not self._idle[-1].process.alive:
            self._idle.pop().process.stop()
        child = self._idle.pop() if self._idle else PooledChild(ChildProcess(), group)
        child.group = group
        child.process.forget_stderr()
        self._busy.append(child)
        return child


def set_up(child: PooledChild, doing: str, request: Call[Reply]) -> Reply:
    """Make a call that belongs to no episode, and raise its failure as a ScrimmageError."""
    try:
        return child.process.call(max(settings().step_seconds, MIN_SETUP_SECONDS), request)
    except (SlotError, EnvironmentLost) as error:
        child.failed = True
        raise ScrimmageError("env_failed", f"{doing} failed: {error.args[-1]}", 422) from None
