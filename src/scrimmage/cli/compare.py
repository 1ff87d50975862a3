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
_SCORES_HELP = (
    "Play nothing, and compare the scores in CSV files, SB3's evaluations.npz or TensorBoard's "
    "event files, such as 'results/{algo}/{env}.csv'."
)
_COLUMN_HELP = "What those files call algo, env, seed, step or score, as in score=eval/mean_reward."


def compare(
    options: CompareKeywords,
    trackers: Trackers,
    where: Where,
    pattern: Annotated[str | None, typer.Argument(help=_PATTERN_HELP)] = None,
    scores: Annotated[str | None, option(_SCORES_HELP, metavar="FILE_OR_PATTERN")] = None,
    column: Annotated[list[str] | None, option(_COLUMN_HELP, metavar="NAME=THEIR_NAME")] = None,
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
    if column and scores is None:
        raise ScrimmageError("bad_option", "--column names a column of the files of --scores.")
    for path in out or ():
        check_output(path, *TABLE_SUFFIXES)
    for path in plot or ():
        check_plot(path)
    if panel == "curves":
        options["curves"] = True
    with trackers.open() as tracker:
        if scores is not None:
            from scrimmage.client.comparisons import compare_scores

            if options.keys() & {"opponents", "by", "metrics"}:
                raise ScrimmageError(
                    "bad_option",
                    "--scores plays nothing, so it takes no --opponent, --metric or --by.",
                )
            chosen = {name: value for name, value in options.items() if name in _SCORE_OPTIONS}
            result = compare_scores(scores, columns=_columns(column or []), env=env, **chosen)
        else:
            assert pattern
            with where.connect() as client, progress_bar(client, progress_note) as progress:
                result = client.compare(pattern, env=env, progress=progress, **options)
        finish(result, where, [*(out or ()), *(plot or ())], panel)
        trackers.log(tracker, result)


def _columns(texts: list[str]) -> dict[str, str]:
    columns = {}
    for text in texts:
        name, equals, theirs = text.partition("=")
        if not equals or name in columns:
            message = (
                "--column takes NAME=THEIR_NAME, once for each name, as in score=reward, not "
                f"{text!r}."
            )
            raise ScrimmageError("bad_option", message)
        columns[name] = theirs
    return columns


def finish(result: Any, where: Where, paths: list[Path], panel: str | None = None) -> None:
    """Print a comparison or a sweep, and write its files."""
    print_result(result, where.json)
    if result.status != "done":
        raise typer.Exit(FAILED)
    for path in paths:
        result.save(path, panel)
