"""`scrimmage rank`"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import (
    By,
    EnvArgument,
    Fresh,
    JobOptions,
    Trackers,
    Where,
    check_output,
    option,
)
from scrimmage.cli.output import print_link, progress_bar, warn
from scrimmage.cli.plots import check_plot, save_plot
from scrimmage.cli.printers import print_arrivals, print_result, progress_note
from scrimmage.cli.reading import Reading
from scrimmage.cli.run import POLICY_HELP
from scrimmage.shared.contracts.errors import ScrimmageError

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client
    from scrimmage.client.exploits import Exploitability
    from scrimmage.client.rankings import Ranking
    from scrimmage.client.trackers import Tracker

MaxGames = Annotated[int | None, option("The most games to play.", min=2)]


def _league(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="League", **settings)


@dataclass
class LeagueOptions:
    league: Annotated[str | None, _league("Add them to this league.", metavar="NAME")] = None
    opponents: Annotated[int | None, _league("For each newcomer; 8 by default.", min=1)] = None
    games: Annotated[int | None, _league("For each newcomer; 128 by default.", min=2)] = None
    k: Annotated[float | None, _league("Of the online Elo; 24 by default.", "--k")] = None


@dataclass
class Files:
    out: Annotated[Path | None, option("Write the table to a .csv file.", "--out", "--csv")] = None
    plot: Annotated[Path | None, option("Plot rating against step: .png, .svg or .pdf.")] = None

    def check(self) -> None:
        check_output(self.out, ".csv")
        check_plot(self.plot)

    def write(self, ranking: "Ranking | Exploitability") -> None:
        if self.out:
            ranking.to_csv(self.out)
        if self.plot:
            save_plot(ranking, self.plot)


def rank(
    env: EnvArgument,
    job: JobOptions,
    joining: LeagueOptions,
    by: By,
    files: Files,
    trackers: Trackers,
    reading: Reading,
    where: Where,
    policies: Annotated[
        list[str] | None, typer.Argument(help=f"Folders, or policies. {POLICY_HELP}")
    ] = None,
    side: Annotated[
        list[str] | None,
        option("A folder or policy that keeps this side. Repeat it.", metavar="SIDE=POLICY"),
    ] = None,
    best: Annotated[
        bool,
        option(
            "Only find the best, and stop playing those who cannot be. The default with one side, "
            "unless --precision, --episodes or --watch is given.",
            "--best",
        ),
    ] = False,
    precision: Annotated[
        float | None, option("Half the interval: 25 Elo by default. With one side, in return.")
    ] = None,
    max_games: MaxGames = None,
    episodes: Annotated[
        int | None, option("A fixed budget, for each policy.", "--episodes", "-n", min=2)
    ] = None,
    fresh: Fresh = False,
    anchor: Annotated[
        str | None, option("Who is rated 1000: by default random, else the mean.", metavar="POLICY")
    ] = None,
    watch: Annotated[bool, option("Rate checkpoints as they are written.", "--watch")] = False,
) -> None:
    """Rank checkpoints with 95% intervals, and say which cannot be told from the best."""
    files.check()
    if not joining.league and any(vars(joining).values()):
        message = "--opponents, --games and --k are for a league. Add --league NAME."
        raise ScrimmageError("bad_option", message)
    options = job.fields() | reading.fields() | vars(joining) | vars(by)
    options |= {"episodes": episodes, "fresh": fresh, "best": best or None}
    options |= {"precision": precision, "max_games": max_games, "anchor": anchor}
    options["sides"], policies = _sides(side or []), policies or []
    if not policies and not side:
        raise ScrimmageError("bad_option", "Name the folders or policies to rank.")
    with trackers.open() as tracker, where.connect() as client:
        if watch:
            result = _watch(client, env, policies, options, files, tracker)
        else:
            with progress_bar(client, progress_note) as progress:
                result = client.rank(env, policies, progress=progress, **options)
        trackers.log(tracker, result)
    print_result(result, where.json)
    files.write(result)
    if result.get("status", "done") != "done":
        raise typer.Exit(FAILED)


def _sides(given: list[str]) -> dict[str, list[str]]:
    sides: dict[str, list[str]] = {}
    for text in given:
        side, _, policy = text.partition("=")
        if not side or not policy:
            message = f"--side takes SIDE=FOLDER_OR_POLICY, and not {text!r}."
            raise ScrimmageError("bad_option", message)
        sides.setdefault(side, []).append(policy)
    return sides


def _watch(
    client: "Client",
    env: str,
    policies: list[str],
    options: dict[str, Any],
    files: Files,
    tracker: "Tracker",
) -> "Ranking":
    known: set[str] = set()
    rankings = client.watch(env, policies, **options)
    latest = next(rankings)  # It comes before any checkpoint, so bad options are refused here.
    is_league = latest.get("kind") == "league"
    if is_league:
        print_link(client, "leagues", options["league"])
    with suppress(KeyboardInterrupt):
        result = "league" if is_league else "ranking"
        warn(f"Watching for checkpoints. Ctrl-C stops, and prints the {result}.")
        for ranking in rankings:
            print_arrivals(ranking, known)
            if ranking.players:
                latest = ranking
                files.write(ranking)
                tracker.log(ranking)
    if not (is_league or latest.players):
        raise ScrimmageError("nothing_to_rank", "No checkpoint was ranked before the watch ended.")
    return client.league(options["league"]) if is_league else latest
