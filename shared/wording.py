"""How names and numbers are written for people."""

import math
import re
from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural(name: str) -> tuple[str, str]:
    """A key that sorts `seed2` before `seed10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def decimals(value: float, interval: Sequence[float] | None, digits: int = 4) -> int:
    """How many decimal places to show: those that `interval` supports, or else `digits` digits.

    However wide the interval is, a fraction keeps two digits of its own, so that 0.6 never reads
    as 1. The web page's `figure` follows the same rule.
    """
    width = interval[1] - interval[0] if interval else 0
    # A width below this is the rounding error of a constant.
    if not 1e-9 * abs(value) < width < math.inf:
        return min(_places(value, digits), 12)
    supported = _places(width, 2)
    own = 0 if value == round(value) else _places(value, 2)
    return min(max(supported, min(own, supported + 3)), 12)


def _places(value: float, digits: int) -> int:
    """The decimal places that show `digits` significant digits of `value`."""
    return max(digits - 1 - math.floor(math.log10(abs(value))), 0) if value else 0
