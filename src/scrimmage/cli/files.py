"""`--out` and `--plot`, which write the result of any command by the file's suffix."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from scrimmage.cli.help import command_line
from scrimmage.cli.options import check_output, option
from scrimmage.client.downloads import IMAGE_SUFFIXES, REPORT_SUFFIXES, TABLE_SUFFIXES
from scrimmage.shared.contracts.errors import ScrimmageError

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client

EPISODE_SUFFIXES = (".jsonl", *TABLE_SUFFIXES)
RESULT_SUFFIXES = (*REPORT_SUFFIXES, *TABLE_SUFFIXES, *IMAGE_SUFFIXES)
OUT_HELP = (
    "Write a report to send (.html), or .md, .tex, .json, .csv, .parquet or .jsonl. Repeat it for "
    "several. A .jsonl file has the episodes. So have .csv and .parquet, for a run, a duel or "
    "`jobs show`, and otherwise they have the table."
)


@dataclass
class Files:
    out: Annotated[list[Path] | None, option(OUT_HELP, "--out", "--csv", metavar="FILE")] = None
    plot: Annotated[
        list[Path] | None, option("Plot the result: .png, .svg or .pdf.", metavar="FILE")
    ] = None

    @property
    def paths(self) -> list[Path]:
        return [*(self.out or ()), *(self.plot or ())]

    def check(self, has_episodes: bool = True) -> None:
        """Refuse, before any work is done, a file that could not be written after it."""
        for path in self.out or ():
            check_output(path, *RESULT_SUFFIXES, *([".jsonl"] if has_episodes else []))
        for path in self.plot or ():
            check_output(path, *IMAGE_SUFFIXES)
        if any(path.suffix.lower() in IMAGE_SUFFIXES for path in self.paths):
            from scrimmage.shared.reports.plotting import plotting

            plotting("matplotlib")

    def write(
        self,
        result: Any,
        client: "Client | None" = None,
        episodes: Collection[str] = (".jsonl",),
        **options: Any,
    ) -> None:
        """The suffixes in `episodes` get the job's episodes. `options` are those of `save`."""
        is_unfinished_parent = "runs" in result and result.status != "done"
        has_figures = result.get("episodes_done") != 0 and not is_unfinished_parent
        for path in self.paths:
            suffix = path.suffix.lower()
            if suffix in episodes:
                if client is None or "id" not in result:
                    message = f"This {result.kind} has no episodes of its own to write to {path}."
                    raise ScrimmageError("no_episodes", message)
                client.save_episodes(result, path)
            elif suffix in REPORT_SUFFIXES or has_figures or result.get("status") == "done":
                result.save(path, **options)


def note_command(result: Any) -> None:
    """Let the result's report give the running command as the way to repeat it."""
    from scrimmage.shared.reports.redaction import redacted_arguments

    result.provenance.command = shlex.join(redacted_arguments(command_line.get()))
