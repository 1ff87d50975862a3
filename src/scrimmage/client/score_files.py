"""Reads tables of scores, and of the bounds that normalise them, as spreadsheets save them."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.parents import MAX_SCORES

_ALIASES = {"algorithm": "algo", "method": "algo", "environment": "env", "game": "env"}
_ALIASES |= {"min": "low", "random": "low", "max": "high", "human": "high"}
_MOST_TITLE_LINES = 20
_NUMBER = r"[-+]?(\d*|[1-9]\d{{0,2}}([{} ']\d{{3}})+)({}\d*)?([eE][-+]?\d+)?"
_FORMATS = {".": re.compile(_NUMBER.format(",", r"\.")), ",": re.compile(_NUMBER.format(".", ","))}
"""By decimal mark."""


class CsvRow(NamedTuple):
    place: str
    """What an error calls it."""
    cells: dict[str, str]


def read_scores(source: Any) -> list[dict[str, Any]]:
    """From a CSV file, a data frame or mappings, with `algo`, `env`, `seed`, `score` and `step`."""
    rows, delimiter = _rows(source, ("algo", "env", "seed", "score"))
    _check_spelling(rows, "algo")
    _check_spelling(rows, "env")
    scores, stepped = [], [row for row in rows if row.cells.get("step")]
    steps = dict(zip((r.place for r in stepped), _numbers(stepped, "step", delimiter), strict=True))
    first: dict[tuple[Any, ...], str] = {}
    for (place, cells), score in zip(rows, _numbers(rows, "score", delimiter), strict=True):
        seed, step = re.sub(r"^(\d+)[.,]0+$", r"\1", cells["seed"]), steps.get(place)
        if step is not None and (step < 0 or not step.is_integer()):
            raise _bad(f"{place}: a step is a whole number, not {cells['step']!r}.")
        run = {"algorithm": cells["algo"], "env": cells["env"], "seed": seed}
        if (earlier := first.setdefault((*run.values(), step), place)) != place:
            again = f"{cells['algo']} on {cells['env']} with seed {seed}"
            raise _bad(f"{place}: {again} is a duplicate of {earlier.rpartition(', ')[2]}.")
        scores.append(run | {"score": score, "step": None if step is None else int(step)})
    return scores


def read_bounds(path: str | os.PathLike[str]) -> dict[str, tuple[float, float]]:
    """From a CSV file with `env`, and the scores `low` and `high` that count as 0 and 1."""
    rows, delimiter = _rows(path, ("env", "low", "high"))
    bounds: dict[str, tuple[float, float]] = {}
    lows, highs = (_numbers(rows, column, delimiter) for column in ("low", "high"))
    for (place, cells), low, high in zip(rows, lows, highs, strict=True):
        if cells["env"] in bounds:
            raise _bad(f"{place}: {cells['env']} is a duplicate of an earlier line.")
        bounds[cells["env"]] = low, high
    return bounds


def _rows(source: Any, columns: Sequence[str]) -> tuple[list[CsvRow], str]:
    if isinstance(source, str | os.PathLike):
        rows, delimiter = _file_rows(Path(source), columns)
    else:
        records = source.to_dict("records") if hasattr(source, "to_dict") else source
        rows, delimiter = [_record_row(*each) for each in enumerate(records)], ","
    if not 0 < len(rows) <= MAX_SCORES:
        raise _bad(f"A table has from 1 to {MAX_SCORES:,} rows, and this has {len(rows):,}.")
    for place, cells in rows:
        if empty := [column for column in columns if not cells.get(column)]:
            raise _bad(f"{place}: it has no {empty[0]}.")
    return rows, delimiter


def _check_spelling(rows: list[CsvRow], column: str) -> None:
    """A slip in a name would make a further algorithm or environment of one row."""
    first: dict[str, CsvRow] = {}
    for row in rows:
        name = row.cells[column]
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(".\0"), row)
        if name != other.cells[column]:
            earlier = f"{other.cells[column]!r} on {other.place.rpartition(', ')[2]}"
            raise _bad(
                f"{row.place}: the {column} {name!r} is spelled {earlier}. Use one spelling."
            )


def _record_row(index: int, record: Mapping[str, Any]) -> CsvRow:
    given = {k: v for k, v in record.items() if v is not None and (v == v or k == "score")}
    return CsvRow(f"row {index}", dict(zip(_names(given), map(str, given.values()), strict=True)))


def _file_rows(path: Path, columns: Sequence[str]) -> tuple[list[CsvRow], str]:
    try:
        text = path.expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise _bad(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise _bad(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    # An accent can be saved in two ways that look the same.
    lines = io.StringIO(unicodedata.normalize("NFC", text)).readlines()
    try:
        start, delimiter = _header(path, lines, columns)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        names, rows = _names(next(reader)), []
        if twice := [column for column in columns if names.count(column) > 1]:
            raise _bad(f"{path}, line {start + 1}: two columns are {twice[0]}.")
        for line in reader:
            place, cells = (
                f"{path}, line {start + reader.line_num}",
                [" ".join(c.split()) for c in line],
            )
            if any(cells[len(names) :]):
                raise _bad(f"{place}: it has more cells than the header. Is a comma unquoted?")
            if any(cells) and _names(cells) != names:
                rows.append(CsvRow(place, dict(zip(names, cells, strict=False))))
    except csv.Error as error:
        raise _bad(f"{path} is not a CSV file: {error}.") from None
    return rows, delimiter


def _header(path: Path, lines: list[str], columns: Sequence[str]) -> tuple[int, str]:
    """The line that names the columns, which may follow a title, and its delimiter."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if {*columns} <= {*_names(cells)}:
                return number, delimiter
    found = f"It begins with {lines[0].strip()[:200]!r}." if lines else "It is empty."
    raise _bad(f"{path} needs a header with the columns {', '.join(columns)}. {found}")


def _names(cells: Iterable[Any]) -> list[str]:
    names = (str(cell).strip().casefold() for cell in cells)
    return [_ALIASES.get(name, name) for name in names]


def _numbers(rows: list[CsvRow], column: str, delimiter: str) -> list[float]:
    """A column has one decimal mark, which any value that can be read only one way reveals."""
    texts = [row.cells[column].replace("\N{MINUS SIGN}", "-") for row in rows]
    marks = set(_FORMATS)
    for row, text in zip(rows, texts, strict=True):
        fitting = {
            m for m in _FORMATS if re.match(r"[^eE]*\d", text) and _FORMATS[m].fullmatch(text)
        }
        if not (marks := marks & fitting):
            fault = (
                "has another decimal mark than those before"
                if fitting
                else "is not a finite number"
            )
            raise _bad(f"{row.place}: the {column} {row.cells[column]!r:.80} {fault}.")
    unclear = "[,.]" if delimiter == ";" else ","
    for row, text in zip(rows, texts, strict=True) if len(marks) > 1 else ():
        if re.search(unclear, text):
            message = f"{row.place}: the mark in {text} could be decimal, or part the thousands."
            raise _bad(f"{message} Write a value with more or fewer digits, or with no mark.")
    mark = max(marks)
    numbers = [float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) for text in texts]
    for row, number in zip(rows, numbers, strict=True):
        if not math.isfinite(number):
            raise _bad(f"{row.place}: the {column} {row.cells[column]!r:.80} is too large.")
    return numbers


def _bad(message: str) -> ScrimmageError:
    return ScrimmageError("bad_scores", message)
