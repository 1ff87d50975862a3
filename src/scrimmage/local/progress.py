"""The progress bar of a job in the caller's process."""

import sys
import time
from typing import Any

QUIET_SECONDS = 1.0
"""A shorter job shows no bar."""


class ProgressBar:
    """Counts episodes on stderr, in a terminal or a notebook. A log file gets nothing."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._bar: Any = None

    def show(self, done: int, total: int | None) -> None:
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        elif time.monotonic() - self._began >= QUIET_SECONDS:
            from tqdm import tqdm

            # A notebook's stderr is no terminal, but it redraws a line as one does.
            hidden = False if "ipykernel" in sys.modules else None
            self._bar = tqdm(
                total=total, initial=done, unit=" episodes", leave=False, disable=hidden
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
