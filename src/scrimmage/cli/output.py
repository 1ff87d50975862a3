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
from scrimmage.shared.limits import stated_limits
from scrimmage.shared.wording import decimals, listed

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client

PIPE_WIDTH = 1000
"""Nothing is cut or wrapped on its way to a file."""


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def say(text: str) -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def with_flags(text: str) -> str:
    """`text`, with each option that it names as a keyword written as its flag."""

    def flag(option: re.Match[str]) -> str:
        name, value = option[1].replace("_", "-"), option[2].strip('"')
        return f"--{name}" if value == "True" else f"--{name} {value}"

    return OPTION.sub(flag, text)


def error_text(error: Mapping[str, Any]) -> str:
    """An error without an option may quote another library's keywords, which have no flags."""
    return with_flags(error["message"]) if error.get("option") else error["message"]


def print_tokens(players: Iterable[Mapping[str, Any]], prefix: str = "") -> None:
    """What each language model cost, and how many of its replies could not be played."""
    for player in players:
        if (replies := player.get("replies")) and replies["total"]:
            tokens = "{prompt:,} prompt and {completion:,} completion".format(**player["tokens"])
            faults = "{total:,} replies ({illegal:,} illegal, {cut_off:,} cut off)".format(
                **replies
            )
            say(f"{prefix}{player['policy']}: {faults}, {tokens} tokens.")


def print_warnings(result: Mapping[str, Any]) -> None:
    for warning in result["warnings"]:
        say(f"Warning: {with_flags(warning)}")


def print_floor(players: Sequence[Mapping[str, Any]]) -> None:
    for sentence in stated_limits(players):
        say(sentence)


def print_reuse(job: Mapping[str, Any]) -> None:
    if reused := job.get("reused_episodes"):
        say(f"Reused {reused:,} of {job['episodes_done']:,} episodes. --fresh plays them anew.")


def skipped_lines(result: Mapping[str, Any]) -> list[str]:
    """A line for each cause. What a reason says of one file alone is no part of its cause."""
    causes: dict[str, list[Any]] = {}
    for entry in result.get("skipped", ()):
        reason = re.sub(rf"(?<!\S){re.escape(entry['policy'])}(?![^\s.,:])", "it", entry["reason"])
        cause = re.sub(r"(?<=^a duplicate of ).*|\d+", "", reason)
        causes.setdefault(cause, []).append((entry["policy"], with_flags(reason)))
    lines = []
    for entries in causes.values():
        (name, reason), names = entries[0], [name for name, _ in entries]
        example = f" (for {name})" if any(other != reason for _, other in entries) else ""
        lines.append(f"Skipped {listed(names, 5)}: {reason}{example}")
    return lines


def metric_cells(player: Mapping[str, Any]) -> dict[str, str | None]:
    """Each of a player's metrics, with its interval."""
    cells: dict[str, str | None] = {}
    for name, grade in player.get("metrics", {}).items():
        mean, *ends = (figure(x, grade["ci95"]) for x in (grade["mean"], *(grade["ci95"] or ())))
        cells[f"{name} (95%)"] = f"{mean} ({ends[0]} to {ends[1]})" if len(set(ends)) > 1 else mean
    return cells


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1
) -> None:
    """The first `text_columns` are set left, and the others, which hold figures, right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings[:text_columns]:
        table.add_column(Text(printable(heading)), overflow="fold")
    for heading in headings[text_columns:]:
        table.add_column(Text(printable(heading)), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable("-" if cell is None else str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else PIPE_WIDTH).print(table)


def print_heading(job: Any, what: str) -> None:
    """The environment, `what` was played in it, and how."""
    task = f" ({job.task})" if job.task else ""
    actions = {"greedy": ", greedy actions", "sample": ", sampled actions"}.get(job.actions, "")
    say(f"{job.env}{task}: {what}{actions}\n")


def print_ending(job: Any, detail: str = "") -> None:
    """Its id and status, and why it failed or waits."""
    cause = error_text(job.error) if job.error else job.waiting_for
    say(f"{job.kind.title()} {job.id}: {job.status}{detail}." + (f" {cause}" if cause else ""))


def print_link(client: "Client", section: str, name: str) -> None:
    _link_printer(client, section)(name)


def _link_printer(client: "Client", section: str) -> Callable[[str], None]:
    """There is no link to a gateway that a command started for itself, which ends with it."""
    if client.status().get("started_by") == StartedBy.COMMAND:
        return lambda name: None
    return lambda name: warn(f"Its page: {client.url}/#/{section}/{quote(name, safe='')}")


def figure(value: float | None, interval: Sequence[float] | None = None) -> str | None:
    """A number, to the digits that its interval supports."""
    if value is None:
        return None
    return f"{value:z,.{decimals(value, interval)}f}"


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
    waiting_for, linked = None, None
    link = _link_printer(client, "jobs")  # `update` runs in the client's loop, and cannot call it.

    def update(job: Mapping[str, Any]) -> None:
        nonlocal waiting_for, linked
        if linked != (linked := job.get("id")):
            link(job["id"])
        if job["waiting_for"] not in (None, waiting_for):
            warn(f"Waiting. {job['waiting_for']}")
        waiting_for = job["waiting_for"]
        speed = f"{job['steps'] / job['seconds']:,.0f} steps/s" if job["seconds"] else ""
        text = printable(f"episodes  {speed}  {note(job)}")
        bar.update(task, total=job["episodes"], completed=job["episodes_done"], description=text)

    with bar:
        yield update
