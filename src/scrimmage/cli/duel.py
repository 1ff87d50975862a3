"""`scrimmage duel`"""

from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import By, EnvArgument, JobOptions, Where, option
from scrimmage.cli.output import (
    figure,
    metric_cells,
    print_ending,
    print_floor,
    print_heading,
    print_json,
    print_tokens,
    print_warnings,
    progress_bar,
    say,
    with_flags,
)
from scrimmage.cli.rank import MaxGames
from scrimmage.cli.reading import Reading
from scrimmage.cli.run import POLICY_HELP
from scrimmage.cli.standings import interval_text

EXIT_STATUS = {"accepted": 0, "rejected": 3, "inconclusive": 4}
_EXACT = "Nothing here uses chance, so these two games settle it."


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
    with where.connect() as client, progress_bar(client, _evidence) as progress:
        result = client.duel(env, new, old, progress=progress, **options)
    (print_json if where.json else print_duel)(result)
    raise typer.Exit(EXIT_STATUS[str(result.verdict)] if result.status == "done" else FAILED)


def print_duel(result: Any) -> None:
    if result.players:
        new, old = (player.policy for player in result.players)
        print_heading(result, f"{new} against {old}, {result.games:,} games")
        if result.get("side"):
            others = " and ".join(opponent.policy for opponent in result.opponents)
            say(f"Both play {result.side}, against {others}.")
        if result.games:
            say(_lead(result))
            say(_EXACT if result.get("deterministic") and result.games == 2 else _evidence(result))
        for player in result.players:
            if cells := metric_cells(player):
                say(f"{player.policy}: {', '.join(f'{k} {v}' for k, v in cells.items())}")
        print_floor([result, *result.players])
        print_tokens(result.players)
        print_warnings(result)
        if result.verdict:
            say(f"Verdict: {result.verdict}. {with_flags(result.get('conclusion', ''))}".rstrip())
    print_ending(result)


def _lead(result: Any) -> str:
    if "elo" in result:
        record = f"Won {result.wins:,}, drew {result.draws:,}, lost {result.losses:,}"
        return f"{record}: {result.elo:+.0f} Elo (95% interval: {interval_text(result.elo_ci95)})"
    if "lead" in result:
        lead = figure(result.lead, result.lead_ci95)
        ends = interval_text(result.lead_ci95, in_elo=False)
        return f"In {result.by}, a lead of {lead} (95% interval: {ends})"
    interval = result.return_difference_ci95
    new, old, lead = (figure(x, interval) for x in (*result.mean_returns, result.return_difference))
    ends = interval_text(interval, in_elo=False)
    return f"Mean return {new} against {old}: a lead of {lead} (95% interval: {ends})"


def _evidence(result: Any) -> str:
    if "llr" not in result:
        return ""
    lower, upper = result.llr_bounds
    return f"Log-likelihood ratio {result.llr:.2f} (rejects at {lower:.2f}, accepts at {upper:.2f})"
