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
    figure,
    print_json,
    print_warnings,
    progress_bar,
    say,
    warn,
)
from scrimmage.cli.plots import check_plot, save_plot
from scrimmage.cli.reading import Reading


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
    (print_json if where.json else _print_training)(training)
    if training.error:
        warn(f"Error: {error_text(training.error)}")
    if training.status in ("running", "interrupted"):
        raise typer.Exit(INTERRUPTED)
    if training.error or (training.target is not None and training.status != "reached"):
        raise typer.Exit(FAILED)


def _note(training: Any) -> str:
    best = training["best"]
    return f"best {_figures(best)[0]}, from generation {best.generation}" if best else ""


def _figures(best: Any) -> list[str | None]:
    spread = (-2 * best.standard_error, 2 * best.standard_error)
    return [figure(value, spread) for value in (best.mean_return, best.standard_error)]


def _print_training(training: Any) -> None:
    goal = "the greatest return" if training.target is None else f"the target {training.target:g}"
    missed = "" if training.target is None else f", and {goal} was not reached"
    outcomes = {
        "reached": f"Reached {goal}, confirmed on fresh seeds.",
        "budget_spent": f"The budget of {training.budget:,} episodes is spent{missed}.",
        "failed": "The training failed.",
    }
    say(
        f"{training.method} on {training.env}, seed {training.seed}: {len(training.curve):,} "
        f"generations, {training.episodes_done:,} episodes, {training.steps:,} steps in "
        f"{training.seconds:.1f} s."
    )
    say(outcomes.get(training.status, "Interrupted."))
    if best := training.best:
        mean, error = _figures(best)
        say(
            f"Best policy: generation {best.generation}, with a mean return of {mean} (standard "
            f"error {error}) over {training.confirmations:,} fresh episodes."
        )
        places = [f"written to {training.file}"] if training.file else []
        places += [f"stored as {training.policy_id}"] if training.policy_id else []
        say(f"It is {' and '.join(places)}." if places else "It could not be stored.")
    print_warnings(training)
