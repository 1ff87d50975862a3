"""`scrimmage rank`"""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.files import Files, note_command
from scrimmage.cli.options import (
    EnvArgument,
    Trackers,
    Where,
    option,
)
from scrimmage.cli.output import print_link, progress_bar, warn
from scrimmage.cli.printers import print_arrivals, print_result, progress_note
from scrimmage.cli.run import POLICY_HELP
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import RankKeywords

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client
    from scrimmage.client.rankings import Ranking
    from scrimmage.client.trackers import Tracker


def rank(
    env: EnvArgument,
    options: RankKeywords,
    files: Files,
    trackers: Trackers,
    where: Where,
    policies: Annotated[
        list[str] | None, typer.Argument(help=f"Folders, or policies. {POLICY_HELP}")
    ] = None,
    side: Annotated[
        list[str] | None,
        option("A folder or policy that keeps this side. Repeat it.", metavar="SIDE=POLICY"),
    ] = None,
    watch: Annotated[bool, option("Rate checkpoints as they are written.", "--watch")] = False,
) -> None:
    """Rank checkpoints, with 95% intervals. It says which cannot be told from the best."""
    files.check(has_episodes=not watch)
    if "league" not in options and options.keys() & {"opponents", "games", "k"}:
        message = "--opponents, --games and --k are for a league. Add --league NAME."
        raise ScrimmageError("bad_option", message)
    sides = _sides(side or [])
    policies = policies or []
    if not policies and not side:
        raise ScrimmageError("bad_option", "Name the folders or policies to rank.")
    with trackers.open() as tracker, where.connect() as client:
        if watch:
            result = _watch(client, env, policies, {"sides": sides, **options}, files, tracker)
        else:
            with progress_bar(client, progress_note) as progress:
                result = client.rank(env, policies, sides=sides, progress=progress, **options)
        trackers.log(tracker, result)
        print_result(result, where.json)
        note_command(result)
        files.write(result, client)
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
                note_command(ranking)
                files.write(ranking)
                tracker.log(ranking)
    if not (is_league or latest.players):
        raise ScrimmageError("nothing_to_rank", "No checkpoint was ranked before the watch ended.")
    return client.league(options["league"]) if is_league else latest
