"""A worker's children: started when needed, shared among live sessions, and kept for reuse."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from scrimmage.services.env.environments.contract import EnvironmentLost, SlotError
from scrimmage.services.env.environments.isolation.child import Child
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.settings import settings

MAX_IDLE = 2
MIN_SETUP_SECONDS = 20.0
"""Imports are slow, however short the deadline of a step is set."""


@dataclass(eq=False)
class Lease:
    """A child in use."""

    child: Child
    group: str | None
    """The id of the environments that may join it; None if it is one user's own."""
    slots: int = 0
    spoiled: bool = False
    """Foreign code has failed in it, so it is not kept for reuse."""
    loading: threading.Lock = field(default_factory=threading.Lock)
    manifest: dict[str, Any] | None = None
    """What its plug-ins registered, once it has loaded them."""


class Pool:
    def __init__(self, plugins: Sequence[str], digest: str) -> None:
        self._load = ("load", list(plugins), digest)
        self._lock = threading.Lock()
        self._busy: list[Lease] = []
        self._idle: list[Lease] = []
        self._closed = False

    def acquire(self, slots: int = 1, group: str | None = None, capacity: int = 0) -> Lease:
        """A child with its plug-ins loaded. A `group` shares one, up to `capacity` slots."""
        with self._lock:
            if self._closed:
                raise Unavailable("worker_stopping", "The env worker is stopping. Try again.")
            lease = self._joinable(group, capacity - slots) or self._unused(group)
            lease.slots += slots
        try:
            with lease.loading:
                if lease.manifest is None:
                    lease.manifest = set_up(lease, "Loading the plug-ins", *self._load)
        except BaseException:
            lease.spoiled = True
            self.release(lease, slots)
            raise
        return lease

    def release(self, lease: Lease, slots: int = 1) -> None:
        with self._lock:
            lease.slots -= slots
            if lease.slots or self._closed:
                return
            self._busy.remove(lease)
            if not lease.spoiled and len(self._idle) < MAX_IDLE and lease.child.alive:
                self._idle.append(lease)
                return
        lease.child.stop()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            leases, self._idle, self._busy = self._idle + self._busy, [], []
        for lease in leases:
            lease.child.stop()

    def _joinable(self, group: str | None, most_slots: int) -> Lease | None:
        fellows = (lease for lease in self._busy if group is not None and lease.group == group)
        return next((x for x in fellows if x.slots <= most_slots and x.child.alive), None)

    def _unused(self, group: str | None) -> Lease:
        while self._idle and not self._idle[-1].child.alive:
            self._idle.pop().child.stop()
        lease = self._idle.pop() if self._idle else Lease(Child(), group)
        lease.group = group
        lease.child.forget_stderr()
        self._busy.append(lease)
        return lease


def set_up(lease: Lease, doing: str, *request: Any) -> Any:
    """A call that belongs to no episode, so that its failure is a ScrimmageError."""
    try:
        return lease.child.call(max(settings().step_seconds, MIN_SETUP_SECONDS), *request)
    except (SlotError, EnvironmentLost) as error:
        lease.spoiled = True
        raise ScrimmageError("env_failed", f"{doing} failed: {error.args[-1]}", 422) from None
