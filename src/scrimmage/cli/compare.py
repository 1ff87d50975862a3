"""`scrimmage compare`, and the tables that it shares with sweeps."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import (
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
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import CompareKeywords

TABLE_SUFFIXES = (".md", ".tex", ".csv", ".parquet", ".json")
_SCORE_OPTIONS = ("normalize", "checkpoint", "curves", "lower_is_better")
_PATTERN_HELP = "The training runs' folders or files, such as 'runs/{algo}/{env}/seed{seed}'."


def compare(
    options: CompareKeywords,
    trackers: Trackers,
    where: Where,
    pattern: Annotated[str | None, typer.Argument(help=_PATTERN_HELP)] = None,
    scores: Annotated[
        Path | None, option("Play nothing: compare a CSV file of algo, env, seed, score.")
    ] = None,
    env: Annotated[str | None, option("The environment, if the pattern has no {env}.")] = None,
    out: Annotated[
        list[Path] | None, option("Write the tables: .md, .tex, .csv, .parquet or .json.")
    ] = None,
    plot: Annotated[list[Path] | None, option("Write the plots: .pdf, .svg or .png.")] = None,
    panel: Annotated[
        Literal["intervals", "profiles", "curves"] | None, option("Plot only this.")
    ] = None,
) -> None:
    """Compare algorithms, with 95% intervals over training seeds."""
    if (pattern is None) == (scores is None):
        message = "Give a pattern, such as 'runs/{algo}/{env}/seed{seed}', or else --scores FILE."
        raise ScrimmageError("bad_option", message)
    for path in out or ():
        check_output(path, *TABLE_SUFFIXES)
    for path in plot or ():
        check_plot(path)
    if panel == "curves":
        options["curves"] = True
    with trackers.open() as tracker:
        if scores:
            from scrimmage.client.comparisons import compare_scores

            if env or options.keys() & {"opponents", "by", "metrics"}:
                raise ScrimmageError(
                    "bad_option",
                    "--scores plays nothing, so it takes no --env, --opponent, --metric or --by.",
                )
            chosen = {name: value for name, value in options.items() if name in _SCORE_OPTIONS}
            result = compare_scores(scores, **chosen)
        else:
            assert pattern
            with where.connect() as client, progress_bar(client, progress_note) as progress:
                result = client.compare(pattern, env=env, progress=progress, **options)
        finish(result, where, [*(out or ()), *(plot or ())], panel)
        trackers.log(tracker, result)


def finish(result: Any, where: Where, paths: list[Path], panel: str | None = None) -> None:
    """Print a comparison or a sweep, and write its files."""
    print_result(result, where.json)
    if result.status != "done":
        raise typer.Exit(FAILED)
    for path in paths:
        result.save(path, panel)
