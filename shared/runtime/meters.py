"""Named counters and stage timers. Heartbeats carry them to `/v1/status` and `/metrics`."""

import time
from collections import defaultdict


class Meters:
    """Totals since the process began. A timer's name is `ROLE.STAGE_seconds`."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = defaultdict(float)
        self._sampled = (time.monotonic(), dict(self.totals))

    def count(self, name: str, amount: float = 1) -> None:
        self.totals[name] += amount

    def timing(self, stage: str) -> "_Timer":
        return _Timer(self.totals, f"{stage}_seconds")

    def rates(self) -> dict[str, float]:
        """Each total's growth a second, since the last call."""
        then, before = self._sampled
        now, totals = self._sampled = (time.monotonic(), dict(self.totals))
        return {
            name: (total - before.get(name, 0)) / (now - then) for name, total in totals.items()
        }


class _Timer:
    """Times a `with` block. It runs at every step, and costs a third of a `contextmanager`."""

    def __init__(self, totals: dict[str, float], name: str) -> None:
        self._totals = totals
        self._name = name

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self._totals[self._name] += time.perf_counter() - self._began
