"""`scrimmage compare`, and the tables that it shares with sweeps."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import (
    By,
    Episodes,
    Fresh,
    JobOptions,
    Trackers,
    Where,
    check_output,
    option,
)
from scrimmage.cli.output import (
    progress_bar,
)
from scrimmage.cli.plots import check_plot
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.cli.reading import Reading
from scrimmage.shared.contracts.errors import ScrimmageError

TABLE_SUFFIXES = (".md", ".tex", ".csv", ".parquet", ".json")
_PATTERN_HELP = "The training runs' folders or files, such as 'runs/{algo}/{env}/seed{seed}'."


def compare(
    job: JobOptions,
    by: By,
    trackers: Trackers,
    reading: Reading,
    where: Where,
    pattern: Annotated[str | None, typer.Argument(help=_PATTERN_HELP)] = None,
    scores: Annotated[
        Path | None, option("Play nothing: compare a CSV file of algo, env, seed, score.")
    ] = None,
    env: Annotated[str | None, option("The environment, if the pattern has no {env}.")] = None,
    opponent: Annotated[
        list[str] | None, option("Who plays each other side.", metavar="POLICY")
    ] = None,
    episodes: Episodes = 100,
    checkpoint: Annotated[
        Literal["final", "best"], option("Of each run. The best is chosen on other episodes.")
    ] = "final",
    curves: Annotated[bool, option("Play every checkpoint, for curves.", "--curves")] = False,
    normalize: Annotated[
        str, option("Or a CSV file of env, low, high.", metavar="minmax|atari|none|FILE")
    ] = "minmax",
    out: Annotated[
        list[Path] | None, option("Write the tables: .md, .tex, .csv, .parquet or .json.")
    ] = None,
    plot: Annotated[list[Path] | None, option("Write the plots: .pdf, .svg or .png.")] = None,
    panel: Annotated[
        Literal["intervals", "profiles", "curves"] | None, option("Plot only this.")
    ] = None,
    fresh: Fresh = False,
) -> None:
    """Compare algorithms, with 95% intervals over training seeds."""
    if (pattern is None) == (scores is None):
        message = "Give a pattern, such as 'runs/{algo}/{env}/seed{seed}', or else --scores FILE."
        raise ScrimmageError("bad_option", message)
    for path in out or ():
        check_output(path, *TABLE_SUFFIXES)
    for path in plot or ():
        check_plot(path)
    options: dict[str, Any] = {"normalize": normalize, "checkpoint": checkpoint}
    options["curves"] = curves or panel == "curves"
    with trackers.open() as tracker:
        if scores:
            from scrimmage.client.comparisons import compare_scores

            if env or opponent or by.by or job.metric:
                raise ScrimmageError(
                    "bad_option",
                    "--scores plays nothing, so it takes no --env, --opponent, --metric or --by.",
                )
            result = compare_scores(scores, lower_is_better=by.lower_is_better, **options)
        else:
            assert pattern
            options |= job.fields() | reading.fields() | vars(by)
            options.update(env=env, opponents=opponent, episodes=episodes, fresh=fresh)
            with where.connect() as client, progress_bar(client, progress_note) as progress:
                result = client.compare(pattern, progress=progress, **options)
        finish(result, where, [*(out or ()), *(plot or ())], panel)
        trackers.log(tracker, result)


def finish(result: Any, where: Where, paths: list[Path], panel: str | None = None) -> None:
    """Print a comparison or a sweep, and write its files."""
    print_result(result, where.json)
    if result.status != "done":
        raise typer.Exit(FAILED)
    for path in paths:
        result.save(path, panel)
