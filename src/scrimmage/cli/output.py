"""Tables, progress and JSON. Users' text is printed as text, never as markup or control codes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from scrimmage.shared.contracts.errors import OPTION
from scrimmage.shared.contracts.roles import StartedBy
from scrimmage.shared.reports.plain_text import printable, write_table

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def say(text: str) -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def with_flags(text: str) -> str:
    """`text`, with each option that it names as a keyword written as its flag."""

    def flag(option: re.Match[str]) -> str:
        name = option[1].replace("_", "-")
        value = option[2].strip('"')
        item = re.fullmatch(r'\{"(\w+)": "([^"]*)"\}', value)
        if item:  # The flag for one item of a dict is in the singular.
            return f"--{name.removesuffix('s')} {item[1]}={item[2]}"
        return f"--{name}" if value == "True" else f"--{name} {value}"

    return OPTION.sub(flag, text)


def error_text(error: Mapping[str, Any]) -> str:
    """An error without an option may quote another library's keywords, which have no flags."""
    return with_flags(error["message"]) if error.get("option") else error["message"]


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], name_columns: int = 1
) -> None:
    write_table(headings, rows, name_columns, sys.stdout)


def print_link(client: "Client", section: str, name: str) -> None:
    _link_printer(client, section)(name)


def _link_printer(client: "Client", section: str) -> Callable[[str], None]:
    """There is no link to a gateway that a command started for itself, which ends with it."""
    if client.status().get("started_by") == StartedBy.COMMAND:
        return lambda name: None
    return lambda name: warn(f"Its page: {client.url}/#/{section}/{quote(name, safe='')}")


@contextmanager
def progress_bar(
    client: "Client", note: Callable[[Mapping[str, Any]], str] = lambda job: ""
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """A function to call with a job's document. It also names its page, and what it waits for."""
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task("", total=None)
    waiting_for = None
    linked = None
    link = _link_printer(client, "jobs")  # `update` runs in the client's loop, and cannot call it.

    def update(job: Mapping[str, Any]) -> None:
        nonlocal waiting_for, linked
        if job.get("id") != linked:
            linked = job["id"]
            link(job["id"])
        if job["waiting_for"] not in (None, waiting_for):
            warn(f"Waiting. {job['waiting_for']}")
        waiting_for = job["waiting_for"]
        speed = f"{job['steps'] / job['seconds']:,.0f} steps/s" if job["seconds"] else ""
        text = printable(f"episodes  {speed}  {note(job)}")
        bar.update(task, total=job["episodes"], completed=job["episodes_done"], description=text)

    with bar:
        yield update
