"""Finds the processes of a stack that are alive but have stopped working."""

import time
from collections import Counter
from collections.abc import Sequence

from scrimmage.launcher.processes import Subprocess
from scrimmage.shared.runtime.readiness import is_silent

LEASES = 3
"""A process has hung when it has been silent for this many leases."""
FRESH_SECONDS = 3


class Watchdog:
    """Counts its own checks and not seconds, so that a suspended machine does not look hung."""

    def __init__(self) -> None:
        self._silent_rounds: Counter[str] = Counter()
        self._next_round = 0.0

    def hung(
        self, servers: Sequence[Subprocess], workers: Sequence[Subprocess]
    ) -> list[Subprocess]:
        if time.monotonic() < self._next_round:
            return []
        self._next_round = time.monotonic() + 1
        ages = [(worker, _heartbeat_age(worker)) for worker in workers]
        late = [worker for worker, age in ages if age is not None and age > FRESH_SECONDS]
        # A heartbeat needs the store, so a worker is at fault only while another's gets through.
        store_works = any(age is not None and age <= FRESH_SECONDS for _, age in ages)
        silent = late if store_works else []
        silent += [
            server for server in servers if server.health_path and is_silent(server.health_path)
        ]
        self._silent_rounds = Counter({x.name: self._silent_rounds[x.name] + 1 for x in silent})
        hung = [child for child in silent if self._silent_rounds[child.name] > _allowed_seconds()]
        for child in hung:
            del self._silent_rounds[child.name]
        return hung


def _heartbeat_age(worker: Subprocess) -> float | None:
    """None until its first heartbeat, since loading plug-ins has a deadline of its own."""
    if worker.health_path is None or not worker.health_path.exists():
        return None
    age = time.time() - worker.health_path.stat().st_mtime
    return age if age < time.monotonic() - worker.started else None


def _allowed_seconds() -> float:
    from scrimmage.shared.runtime.settings import settings  # It would slow every start.

    return LEASES * settings().lease_seconds
