"""Reads tables from data frames, and from CSV files as spreadsheets save them."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError

MAX_ROWS = 1_000_000
_MOST_TITLE_LINES = 20
_BOUNDS = ("env", "low", "high")
_BOUNDS_ALIASES = {"min": "low", "random": "low", "max": "high", "human": "high"}
ENV_ALIASES = {"environment": "env", "game": "env"}
_NUMBER = r"[-+]?(\d*|[1-9]\d{{0,2}}([{} ']\d{{3}})+)({}\d*)?([eE][-+]?\d+)?"
_FORMATS = {".": re.compile(_NUMBER.format(",", r"\.")), ",": re.compile(_NUMBER.format(".", ","))}
"""By decimal mark."""

Renamer = Callable[[str], str]
"""Gives our name for a column's heading."""


class Place(NamedTuple):
    """Where a value was read, for errors to name."""

    file: str
    """It is empty for a data frame."""
    within: str
    """Such as `line 3`."""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))

    def seen_from(self, other: "Place") -> str:
        return self.within if self.file == other.file else str(self)


class Row(NamedTuple):
    place: Place
    cells: dict[str, str]


@dataclass
class ScoreTable:
    name: str
    """What an error calls it."""
    columns: list[str]
    rows: list[Row]
    delimiter: str = ","

    def check(self, required: Iterable[str]) -> None:
        """Refuse a table of the wrong size, or with an empty cell in a `required` column."""
        if not 0 < len(self.rows) <= MAX_ROWS:
            count = len(self.rows)
            raise bad_scores(f"{self.name} has {count:,} rows. It may have 1 to {MAX_ROWS:,}.")
        for column in required:
            for place, cells in self.rows:
                if not cells.get(column):
                    raise bad_scores(f"{place}: it has no {column}.")

    def numbers(self, column: str) -> list[float | None]:
        """A number for each row, or None where its cell is empty."""
        filled = [row for row in self.rows if row.cells.get(column)]
        numbers = iter(_numbers(filled, column, self.delimiter))
        return [next(numbers) if row.cells.get(column) else None for row in self.rows]


def read_bounds(path: str | os.PathLike[str]) -> dict[str, Any]:
    """From a CSV file with `env`, and the scores `low` and `high` that count as 0 and 1."""
    aliases = ENV_ALIASES | _BOUNDS_ALIASES
    table = read_csv(Path(path), _BOUNDS, lambda heading: aliases.get(heading, heading))
    if not {*_BOUNDS} <= {*table.columns}:
        raise bad_scores(f"{path} needs a header with the columns {', '.join(_BOUNDS)}.")
    table.check(_BOUNDS)
    bounds = {}
    ends = zip(table.numbers("low"), table.numbers("high"), strict=True)
    for (place, cells), pair in zip(table.rows, ends, strict=True):
        if cells["env"] in bounds:
            raise bad_scores(f"{place}: {cells['env']} is a duplicate of an earlier line.")
        bounds[cells["env"]] = pair
    return bounds


def read_records(source: Any, known: Sequence[str], rename: Renamer) -> ScoreTable:
    """From a data frame or mappings."""
    records: Iterable[Mapping[Any, Any]] = (
        source.to_dict("records") if hasattr(source, "to_dict") else source
    )
    rows = []
    for index, record in enumerate(records):
        place = Place("", f"row {index}")
        names = _names(record, rename)
        _check_distinct(names, known, place)
        # A data frame holds NaN where a cell is empty.
        texts = ["" if value is None or value != value else str(value) for value in record.values()]
        rows.append(Row(place, dict(zip(names, texts, strict=True))))
    columns = dict.fromkeys(name for row in rows for name in row.cells)
    return ScoreTable("The table", list(columns), rows)


def read_csv(path: Path, known: Sequence[str], rename: Renamer) -> ScoreTable:
    """A CSV file's table. Its header is the line with the most `known` columns, below any title."""
    try:
        text = path.expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise bad_scores(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise bad_scores(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    if not text.strip():
        raise bad_scores(f"{path} is empty.")
    # An accent can be saved in two ways that look the same.
    lines = io.StringIO(unicodedata.normalize("NFC", text)).readlines()
    rows = []
    try:
        start, delimiter = _header(lines, known, rename)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        header = [" ".join(cell.split()) for cell in next(reader)]
        names = _names(header, rename)
        _check_distinct(names, known, Place(str(path), f"line {start + 1}"))
        for line in reader:
            place = Place(str(path), f"line {start + reader.line_num}")
            cells = [" ".join(cell.split()) for cell in line]
            if any(cells[len(names) :]):
                message = "it has more cells than the header. Is a comma unquoted?"
                raise bad_scores(f"{place}: {message}")
            if any(cells) and _names(cells, rename) != names:
                rows.append(Row(place, dict(zip(names, cells, strict=False))))
            if len(rows) > MAX_ROWS:
                raise bad_scores(f"{path} has more than {MAX_ROWS:,} rows.")
    except csv.Error as error:
        raise bad_scores(f"{path} is not a CSV file: {error}.") from None
    return ScoreTable(str(path), names, rows, delimiter)


def folded(heading: Any) -> str:
    """A heading without the case and the spacing, which do not tell columns apart."""
    return " ".join(unicodedata.normalize("NFC", str(heading)).split()).casefold()


def bad_scores(message: str, option: str | None = None) -> ScrimmageError:
    return ScrimmageError("bad_scores", message, option=option)


def _header(lines: list[str], known: Sequence[str], rename: Renamer) -> tuple[int, str]:
    """The header's index among `lines`, and its delimiter."""

    def fit(candidate: tuple[int, str]) -> tuple[int, int]:
        index, delimiter = candidate
        cells = next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True), [])
        return len({*known} & {*_names(cells, rename)}), sum(map(bool, cells))

    indices = range(min(len(lines), _MOST_TITLE_LINES))
    return max(((index, delimiter) for index in indices for delimiter in ",;\t|"), key=fit)


def _names(headings: Iterable[Any], rename: Renamer) -> list[str]:
    return [rename(folded(heading)) for heading in headings]


def _check_distinct(names: list[str], known: Sequence[str], place: Place) -> None:
    for name in known:
        if names.count(name) > 1:
            raise bad_scores(f"{place}: two columns are {name}.")


def _numbers(rows: list[Row], column: str, delimiter: str) -> list[float]:
    """A column's numbers. Its decimal mark is that of any value that can be read only one way."""
    texts = [row.cells[column].replace("\N{MINUS SIGN}", "-") for row in rows]
    marks = set(_FORMATS)
    for row, text in zip(rows, texts, strict=True):
        fitting = {
            m for m in _FORMATS if re.match(r"[^eE]*\d", text) and _FORMATS[m].fullmatch(text)
        }
        marks &= fitting
        if not marks:
            fault = (
                "has another decimal mark than those before"
                if fitting
                else "is not a finite number"
            )
            raise bad_scores(f"{row.place}: the {column} {row.cells[column]!r:.80} {fault}.")
    unclear = "[,.]" if delimiter == ";" else ","
    for row, text in zip(rows, texts, strict=True):
        if len(marks) > 1 and re.search(unclear, text):
            raise bad_scores(
                f"{row.place}: the mark in {text} could be decimal, or part the thousands. Write a "
                "value with more or fewer digits, or with no mark."
            )
    mark = max(marks)
    numbers = [float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) for text in texts]
    for row, number in zip(rows, numbers, strict=True):
        if not math.isfinite(number):
            raise bad_scores(f"{row.place}: the {column} {row.cells[column]!r:.80} is too large.")
    return numbers
