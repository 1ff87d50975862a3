"""A result as people read it: tables and sentences, already worded and rounded.

All text is plain text, and may hold users' names, so each renderer escapes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(slots=True)
class Cell:
    """`text` is shown, and then any `interval`. The other fields are for charts and links.

    `value` and `ci95` are not rounded. `policy` is a player's whole name, and `job` is the id of
    the run that played the row.
    """

    text: str
    interval: str | None = None
    value: float | None = None
    ci95: Sequence[float | None] | None = None
    policy: str | None = None
    job: str | None = None

    def __str__(self) -> str:
        return f"{self.text} {self.interval}" if self.interval else self.text


@dataclass
class Column:
    """A cell is null where its row has no value. A table has at most one `estimate`, to chart."""

    heading: str
    cells: list[Cell | None]
    role: Literal["name", "estimate", "interval", "record", "number"] = "number"


@dataclass
class Table:
    """The table that is named `players` has a row for each of the result's `players`, in order.

    A `folded` table holds details. It is shown only where a reader can click to open it.
    """

    name: str
    title: str
    columns: list[Column]
    folded: bool = False
    kind: Literal["table"] = "table"

    def name_columns(self) -> int:
        """How many columns hold names. They come before those that hold figures."""
        return sum(column.role == "name" for column in self.columns)

    def rows(self) -> list[tuple[Cell | None, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass
class Sentence:
    """`progress` and `status` are about the job, and the other kinds are about its findings.

    With `names_options`, the text writes options as `keyword=value`, for each surface to reword.
    `files` lists all that were `skipped`, of which the text names a few.
    """

    text: str
    kind: Literal["verdict", "note", "warning", "skipped", "progress", "status"] = "note"
    names_options: bool = False
    files: list[str] | None = None

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.kind == "warning" else self.text


@dataclass
class Report:
    """`facts` say what was played and how. `parts` are in reading order."""

    subject: str
    facts: list[str]
    parts: list[Table | Sentence]

    @property
    def title(self) -> str:
        return f"{self.subject}: {', '.join(self.facts)}" if self.facts else self.subject

    def unfolded(self) -> list[Table | Sentence]:
        return [part for part in self.parts if isinstance(part, Sentence) or not part.folded]

    def shortened(self, rows: int) -> "Report":
        """This report with at most `rows` rows in each table."""
        parts: list[Table | Sentence] = []
        for part in self.parts:
            if isinstance(part, Sentence) or len(part.columns[0].cells) <= rows:
                parts.append(part)
                continue
            columns = [replace(column, cells=column.cells[:rows]) for column in part.columns]
            parts.append(replace(part, columns=columns))
            if not part.folded:
                parts.append(Sentence(f"These are the first {rows} of {len(part.rows()):,} rows."))
        return replace(self, parts=parts)
