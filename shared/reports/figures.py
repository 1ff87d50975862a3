"""The one rule for rounding, and the cells and columns that are made with it.

A measured figure has the digits that its interval supports, and so do the interval's ends. Elo
ratings and percentages are whole numbers, and a score on a scale from 0 to 1 has three decimals.
Only counts have separators between thousands.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scrimmage.shared.contracts.results.reports import Cell, Column

Interval = Sequence[float | None] | None
"""An end is None where nothing bounds it."""

_DIGITS_WITHOUT_INTERVAL = 4
_MOST_DECIMALS = 12


def decimals(value: float, interval: Interval) -> int:
    """How many decimal places to show: enough for two digits of the interval's width.

    However wide the interval is, a fraction keeps two digits of its own, so that 0.6 never reads
    as 1.
    """
    low, high = interval or (None, None)
    width = 0 if low is None or high is None else high - low
    # A width below this is the rounding error of a constant.
    if not 1e-9 * abs(value) < width < math.inf:
        return min(_places(value, _DIGITS_WITHOUT_INTERVAL), _MOST_DECIMALS)
    supported = _places(width, 2)
    own = 0 if value == round(value) else _places(value, 2)
    return min(max(supported, min(own, supported + 3)), _MOST_DECIMALS)


def _places(value: float, digits: int) -> int:
    """The decimal places that show `digits` significant digits of `value`."""
    return max(digits - 1 - math.floor(math.log10(abs(value))), 0) if value else 0


def figure(value: float | None, interval: Interval = None) -> str | None:
    return None if value is None else f"{value:z.{decimals(value, interval)}f}"


def unit_score(score: float | None) -> str | None:
    return None if score is None else f"{score:z.3f}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def count(number: int | None) -> str | None:
    return None if number is None else f"{number:,}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def estimate(value: float | None, interval: Interval, in_elo: bool = False) -> Cell | None:
    """A figure whose interval is given in words, as "1 to 3", "above 1" or "none"."""
    if value is None:
        return None
    text, low, high = _rounded(value, interval, in_elo)
    if low is None:
        words = "none" if high is None else f"below {high}"
    else:
        words = f"above {low}" if high is None else f"{low} to {high}"
    return Cell(text, words, value, interval)


def bracketed(value: float | None, interval: Interval) -> Cell | None:
    """A figure whose interval shares its cell, as "2 [1, 3]". A constant stands alone."""
    if value is None:
        return None
    text, low, high = _rounded(value, interval, in_elo=False)
    return Cell(text, None if low == high else f"[{low}, {high}]", value, interval)


def _rounded(value: float, interval: Interval, in_elo: bool) -> tuple[str, str | None, str | None]:
    style = f"z.{0 if in_elo else decimals(value, interval)}f"
    low, high = (None if end is None else format(end, style) for end in interval or (None, None))
    return format(value, style), low, high


def field_cell(fields: Mapping[str, Any], name: str) -> Cell | None:
    """The field `name` of a document, with the interval that is beside it."""
    return bracketed(fields.get(name), fields.get(f"{name}_ci95"))


def metric_cell(fields: Mapping[str, Any], name: str) -> Cell | None:
    grade = fields.get("metrics", {}).get(name)
    return bracketed(grade["mean"], grade["ci95"]) if grade else None


def metric_names(players: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for player in players for name in player.get("metrics", ())))


def column(heading: str, cells: Iterable[Cell | str | None], role: Any = "number") -> Column:
    return Column(heading, [Cell(cell) if isinstance(cell, str) else cell for cell in cells], role)


def estimate_columns(heading: str, estimates: Sequence[Cell | None]) -> list[Column]:
    """A column of figures that were made by `estimate`, and a column of their intervals."""
    values = (cell and Cell(cell.text, value=cell.value, ci95=cell.ci95) for cell in estimates)
    intervals = (cell and cell.interval for cell in estimates)
    return [column(heading, values, "estimate"), column("95% interval", intervals, "interval")]


def filled(*columns: Column) -> list[Column]:
    """Those of `columns` that have a value in some row."""
    return [each for each in columns if any(each.cells)]
