"""`scrimmage compare`"""

from contextlib import ExitStack
from typing import Annotated, Any, Literal

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.files import Files, note_command
from scrimmage.cli.options import (
    Trackers,
    Where,
    option,
)
from scrimmage.cli.output import (
    progress_bar,
)
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import CompareKeywords

_SCORE_OPTIONS = ("normalize", "checkpoint", "curves", "lower_is_better")
_PATTERN_HELP = "The training runs' folders or files, such as 'runs/{algo}/{env}/seed{seed}'."
_SCORES_HELP = (
    "Play nothing, and compare the scores in CSV files, SB3's evaluations.npz or TensorBoard's "
    "event files, such as 'results/{algo}/{env}.csv'."
)
_COLUMN_HELP = "What those files call algo, env, seed, step or score, as in score=eval/mean_reward."


def compare(
    options: CompareKeywords,
    files: Files,
    trackers: Trackers,
    where: Where,
    pattern: Annotated[str | None, typer.Argument(help=_PATTERN_HELP)] = None,
    scores: Annotated[str | None, option(_SCORES_HELP, metavar="FILE_OR_PATTERN")] = None,
    column: Annotated[list[str] | None, option(_COLUMN_HELP, metavar="NAME=THEIR_NAME")] = None,
    env: Annotated[str | None, option("The environment, if the pattern has no {env}.")] = None,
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
    files.check(has_episodes=scores is None)
    if panel == "curves":
        options["curves"] = True
    with trackers.open() as tracker, ExitStack() as connection:
        client = None
        if scores is not None:
            from scrimmage.client.comparisons import compare_scores

            if options.keys() & {"opponents", "by", "metrics"}:
                raise ScrimmageError(
                    "bad_option",
                    "--scores plays nothing, so it takes no --opponent, --metric or --by.",
                )
            chosen: Any = {name: value for name, value in options.items() if name in _SCORE_OPTIONS}
            result = compare_scores(scores, columns=_columns(column or []), env=env, **chosen)
        else:
            assert pattern
            client = connection.enter_context(where.connect())
            with progress_bar(client, progress_note) as progress:
                result = client.compare(pattern, env=env, progress=progress, **options)
        print_result(result, where.json)
        note_command(result)
        files.write(result, client, panel=panel)
        if result.status != "done":
            raise typer.Exit(FAILED)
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
