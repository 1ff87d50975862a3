"""`scrimmage train`"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED, INTERRUPTED
from scrimmage.cli.options import EnvArgument, Play, Where, check_output, option
from scrimmage.cli.output import (
    error_text,
    progress_bar,
    warn,
)
from scrimmage.cli.plots import check_plot, save_plot
from scrimmage.cli.printers import print_result
from scrimmage.cli.reading import Reading
from scrimmage.shared.reports.trainings import best_figures


class Method(StrEnum):
    random_search = "random-search"
    hill_climb = "hill-climb"
    reinforce = "reinforce"


def _training(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Training", **settings)


@dataclass
class Learning:
    """None leaves an option to the method. docs/training.md has each one's defaults."""

    target: Annotated[float | None, _training("Stop at this mean return, once confirmed.")] = None
    budget: Annotated[int | None, _training("The most episodes; 200,000 by default.")] = None
    trials: Annotated[int | None, _training("Episodes for each candidate or update.")] = None
    confirmations: Annotated[int | None, _training("Fresh episodes that confirm.")] = None
    population: Annotated[int | None, _training("Searches: candidates a generation.")] = None
    mean: Annotated[float | None, _training("Searches: the mean of the random draws.")] = None
    std: Annotated[float | None, _training("Searches: their standard deviation.")] = None
    learning_rate: Annotated[float | None, _training("REINFORCE: Adam's step size.")] = None
    horizon: Annotated[int | None, _training("REINFORCE: steps of a training episode.")] = None
    discount: Annotated[float | None, _training("REINFORCE: of the return-to-go.")] = None
    hidden: Annotated[list[int] | None, _training("A hidden layer's width. Repeatable.")] = None
    hidden_activation: Annotated[str | None, _training("tanh (the default) or relu.")] = None
    opponent: Annotated[str | None, _training("The policy on the other sides.")] = None
    side: Annotated[int | None, _training("The side to learn, if sides do not rotate.")] = None
    fixed_sides: Annotated[bool, _training("Do not rotate the sides.", "--fixed-sides")] = False


def train(
    env: EnvArgument,
    learning: Learning,
    play: Play,
    reading: Reading,
    where: Where,
    method: Annotated[Method, option("How to learn.")] = Method.hill_climb,
    out: Annotated[Path | None, option("Write the best policy so far to this file.")] = None,
    curve: Annotated[Path | None, option("Write the learning curve to a .csv file.")] = None,
    plot: Annotated[Path | None, option("Draw it in a .png, .svg or .pdf file.")] = None,
) -> None:
    """Train a small policy. The services play every episode."""
    from scrimmage.client.downloads import write_csv
    from scrimmage.client.results import RunFailed

    check_output(out)
    check_output(curve, ".csv")
    check_plot(plot)
    options = vars(learning) | play.fields() | reading.fields()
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
            client.train(env, method.value, out=out, progress=progress, **options)
        except (KeyboardInterrupt, RunFailed):
            if training is None:
                raise
    if curve:
        write_csv(curve, training.curve)
    if plot:
        save_plot(training, plot)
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
