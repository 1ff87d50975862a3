"""How names are listed and ordered for people."""

import re
from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural(name: str) -> tuple[str, str]:
    """A key that sorts `seed2` before `seed10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
