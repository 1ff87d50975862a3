"""`scrimmage duel`"""

from typing import Annotated

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import By, EnvArgument, JobOptions, Where, option
from scrimmage.cli.output import (
    progress_bar,
)
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.cli.rank import MaxGames
from scrimmage.cli.reading import Reading
from scrimmage.cli.run import POLICY_HELP

EXIT_STATUS = {"accepted": 0, "rejected": 3, "inconclusive": 4}


def duel(
    env: EnvArgument,
    new: Annotated[str, typer.Argument(help=f"The candidate. {POLICY_HELP}")],
    old: Annotated[str, typer.Argument(help="What it has to beat, or to match.")],
    job: JobOptions,
    by: By,
    reading: Reading,
    where: Where,
    side: Annotated[
        str | None, option("Both play this side against --opponent, and returns are compared.")
    ] = None,
    opponent: Annotated[
        list[str] | None,
        option("Who plays the other sides. Repeat it for a pool.", metavar="POLICY"),
    ] = None,
    elo0: Annotated[float | None, option("Reject this lead; 0 by default.")] = None,
    elo1: Annotated[
        float | None, option("Accept this lead; 10 by default, or 100 with a model.")
    ] = None,
    not_worse: Annotated[
        float | None,
        option("Test equal against this far behind, in Elo or return.", metavar="MARGIN"),
    ] = None,
    alpha: Annotated[float, option("The rate of false acceptance.")] = 0.05,
    beta: Annotated[float, option("The rate of false rejection.")] = 0.05,
    max_games: MaxGames = None,
) -> None:
    """Test whether NEW is stronger than OLD. Exits 0 if accepted, 3 rejected, 4 inconclusive."""
    options = job.fields() | reading.fields() | vars(by)
    options.update(elo0=elo0, elo1=elo1, not_worse=not_worse, side=side, opponent=opponent)
    options.update(alpha=alpha, beta=beta, max_games=max_games)
    with where.connect() as client, progress_bar(client, progress_note) as progress:
        result = client.duel(env, new, old, progress=progress, **options)
    print_result(result, where.json)
    raise typer.Exit(EXIT_STATUS[str(result.verdict)] if result.status == "done" else FAILED)
