"""Named counters and stage timers. Heartbeats carry them to `/v1/status` and `/metrics`."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Meters:
    """Totals since the process began. A timer's name is `ROLE.STAGE_seconds`."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = defaultdict(float)
        self._sampled = (time.monotonic(), dict(self.totals))

    def count(self, name: str, amount: float = 1) -> None:
        self.totals[name] += amount

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.totals[f"{stage}_seconds"] += time.perf_counter() - began

    def rates(self) -> dict[str, float]:
        """Each total's growth a second, since the last call."""
        then, before = self._sampled
        now, totals = self._sampled = (time.monotonic(), dict(self.totals))
        return {
            name: (total - before.get(name, 0)) / (now - then) for name, total in totals.items()
        }
