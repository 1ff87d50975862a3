"""`scrimmage train`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from scrimmage.cli.commands import FAILED, INTERRUPTED
from scrimmage.cli.files import RESULT_SUFFIXES, Files, note_command
from scrimmage.cli.options import EnvArgument, Where, check_output, option
from scrimmage.cli.output import (
    error_text,
    progress_bar,
    warn,
)
from scrimmage.cli.printers import print_result
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import TrainKeywords
from scrimmage.shared.reports.trainings import best_figures

_OUT_HELP = (
    "Write the best policy so far (.safetensors), or a report to send (.html). Repeat it for both. "
    "It also takes .md, .tex and .json, and .csv or .parquet for the learning curve."
)


def train(
    env: EnvArgument,
    options: TrainKeywords,
    where: Where,
    method: Annotated[
        Literal["random-search", "hill-climb", "reinforce"], option("How to learn.")
    ] = "hill-climb",
    opponent: Annotated[str | None, option("The policy on the other sides.")] = None,
    out: Annotated[list[Path] | None, option(_OUT_HELP, metavar="FILE")] = None,
    curve: Annotated[Path | None, option("Write the learning curve to a .csv file.")] = None,
    plot: Annotated[Path | None, option("Draw it in a .png, .svg or .pdf file.")] = None,
) -> None:
    """Train a small policy. The services play every episode."""
    from scrimmage.client.results import RunFailed

    reports = [path for path in out or () if path.suffix.lower() in RESULT_SUFFIXES]
    others = [path for path in out or () if path not in reports]
    if len(others) > 1:
        raise ScrimmageError("bad_option", "--out takes one file for the policy.")
    policy_file = others[0] if others else None
    check_output(policy_file)
    check_output(curve, ".csv")
    files = Files([*reports, curve] if curve else reports, [plot] if plot else None)
    files.check()
    training: Any = None
    announced = None
    with where.connect() as client, progress_bar(client, _note) as bar:

        def progress(latest: Any) -> None:
            nonlocal training, announced
            training = latest
            if training.best != announced:
                warn(f"{training.episodes_done:,} episodes: {_note(training)}")
            announced = training.best
            bar({**training, "episodes": training.budget})

        try:
            client.train(
                env, method, opponent=opponent, out=policy_file, progress=progress, **options
            )
        except (KeyboardInterrupt, RunFailed):
            if training is None:
                raise
    note_command(training)
    files.write(training)
    print_result(training, where.json)
    if training.error:
        warn(f"Error: {error_text(training.error)}")
    if training.status in ("running", "interrupted"):
        raise typer.Exit(INTERRUPTED)
    if training.error or (training.target is not None and training.status != "reached"):
        raise typer.Exit(FAILED)


def _note(training: Any) -> str:
    best = training["best"]
    return f"best {best_figures(best)[0]}, from generation {best.generation}" if best else ""
