"""The file descriptors of a process that was forked."""

import os
from itertools import pairwise


def close_descriptors_except(*kept: int) -> None:
    """Close all that a fork has inherited, but for these and the standard streams."""
    for low, high in pairwise(sorted({2, *kept, os.sysconf("SC_OPEN_MAX")})):
        os.closerange(low + 1, high)
