"""How often Python's garbage collector runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

THRESHOLD = 50_000
"""How many objects are made between two collections. Python's own default is 700 or 2,000."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For work in a user's process that imports much, which makes many objects and no garbage.

    At the default threshold, collections take a tenth of a script's first evaluation.
    """
    before = gc.get_threshold()
    if not 0 < before[0] < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
