"""Renders a report for a terminal. Users' text never acts as markup or as a control code."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO

from scrimmage.shared.contracts.results.reports import Report, Sentence

_FILE_WIDTH = 1000
"""Nothing is cut or wrapped on its way to a file."""


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def write_report(report: Report, file: TextIO, reword: Callable[[str], str] = str) -> None:
    """`reword` is applied to the sentences that name options."""
    print(printable(report.title), file=file)
    previous = None
    for part in report.unfolded():
        if not (isinstance(part, Sentence) and isinstance(previous, Sentence)):
            print(file=file)
        previous = part
        if isinstance(part, Sentence):
            print(printable(reword(str(part)) if part.names_options else str(part)), file=file)
            continue
        if part.title:
            print(printable(part.title), end="\n\n", file=file)
        headings = [column.heading for column in part.columns]
        write_table(headings, part.rows(), part.name_columns(), file)


def write_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], name_columns: int, file: TextIO
) -> None:
    """The first `name_columns` are set left, and the others, which hold figures, right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings[:name_columns]:
        # An id stays on one line, so that it can be copied into the next command.
        table.add_column(Text(printable(heading)), overflow="fold", no_wrap=heading == "id")
    for heading in headings[name_columns:]:
        table.add_column(Text(printable(heading)), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable("-" if cell is None else str(cell))) for cell in row))
    width = None if file.isatty() else _FILE_WIDTH
    Console(file=file, width=width, force_jupyter=False).print(table)
