"""The report of a ranking or a league."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from scrimmage.shared.contracts.results.reports import Cell, Report, Sentence, Table
from scrimmage.shared.reports import common, suites
from scrimmage.shared.reports.common import MOST_NAMED, Fields, Parts
from scrimmage.shared.reports.figures import (
    bracketed,
    column,
    count,
    counted,
    estimate,
    estimate_columns,
    filled,
    percent,
)
from scrimmage.shared.wording import common_folder, listed


def ranking_report(ranking: Fields) -> Report:
    league = ranking["name"] if ranking["kind"] == "league" else ranking.get("league")
    facts = [f"league {league}"] if league else []
    facts += [counted(len(ranking["players"]), "player"), counted(ranking.get("games", 0), "game")]
    return common.report(ranking, facts, _findings(ranking))


def places(players: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Each of a ranking's players with its place, which is counted within its side."""
    for _, own in groupby(players, lambda player: player.get("side")):
        yield from enumerate(own, 1)


def rating(ranking: Fields, player: Fields) -> Cell | None:
    """What a player is ordered by. Before its first game, its Elo is only a placeholder."""
    if not player["games"]:
        return None
    if "elo" in player:
        return estimate(player["elo"], player["elo_ci95"], in_elo=True)
    grade = player.get("metrics", {}).get(ranking.get("by"))
    if grade:
        return estimate(grade["mean"], grade["ci95"])
    return estimate(player["mean_return"], player["mean_return_ci95"])


def member_key(player: Fields) -> tuple[str | None, str | None]:
    """What identifies a rated player: its policy and its side, as it may be rated on each side."""
    return player["policy_id"], player.get("side")


def _findings(ranking: Fields) -> Parts:
    players = ranking["players"]
    if ranking.get("games"):
        folder = common_folder([player["policy"] for player in players])
        yield _standings(ranking, folder)
        whose = f" of the first {MOST_NAMED} players" if len(players) > MOST_NAMED else ""
        yield from suites.task_tables(players[:MOST_NAMED], folder, whose)
        for _, side in groupby(players, lambda player: player.get("side")):
            yield from _best(ranking, list(side), folder)
        yield from (Sentence(text, "verdict") for text in ranking.get("conclusions", ()))
        yield from common.stated_limits(players)
        yield from _scale(ranking, folder)
        yield from _diagnosis(ranking, folder)
        yield from common.counts(players, folder)
    if "members" in ranking:
        rated = {member_key(player) for player in players if player["games"]}
        unrated = [each["policy"] for each in ranking["members"] if member_key(each) not in rated]
        if unrated:
            cure = "They wait for opponents or, where a rating was cancelled, to be added again."
            yield Sentence(f"Not rated yet: {listed(unrated, MOST_NAMED)}. {cure}")


def _standings(ranking: Fields, folder: str) -> Table:
    players = ranking["players"]
    in_elo = "elo" in players[0]
    by = None if in_elo else ranking.get("by")
    numbers = (f"{place}{'*' * player['tied_for_best']}" for place, player in places(players))
    ratings = [rating(ranking, player) for player in players]
    returns = (bracketed(each["mean_return"], each["mean_return_ci95"]) for each in players if by)
    is_split = len({player.get("group") for player in players if player["games"]}) > 1
    columns = filled(
        column("#", numbers, "name"),
        column("side", (player.get("side") for player in players), "name"),
        common.policy_column(players, folder),
        column("step", (count(player["step"]) for player in players)),
        *estimate_columns("Elo" if in_elo else by or "mean", ratings),
        column("online", map(_online_elo, players)),
        column("score", map(_score, players)),
        column("mean return", returns),
        *(each for each in common.metric_columns(players) if each.heading != by),
        column("games", (count(player["games"]) for player in players)),
        column("group", (count(player["group"]) for player in players if is_split)),
    )
    return Table("players", "", columns)


def _online_elo(player: Fields) -> str | None:
    return f"{player['online_elo']:.0f}" if player["games"] and "online_elo" in player else None


def _score(player: Fields) -> str | None:
    if not player["games"] or "elo" not in player:
        return None
    return percent((player["wins"] + player["draws"] / 2) / player["games"])


def _best(ranking: Fields, players: list[Fields], folder: str) -> Iterator[Sentence]:
    """The verdict on the players of one side."""

    def names(mark: str) -> list[str]:
        return [player["policy"].removeprefix(folder) for player in players if player.get(mark)]

    role = f" as {players[0]['side']}" if players[0].get("side") else ""
    rematch = (
        " after a rematch on fresh seeds" if "margin" not in ranking and names("finals") else ""
    )
    tied = names("tied_for_best")
    if len(tied) > 1:
        yield Sentence(f"* Tied for best{role}{rematch}: {listed(tied, MOST_NAMED)}.", "verdict")
    elif tied and len(players) > 1:
        yield Sentence(f"* Best{role}: {tied[0]}, significantly ahead{rematch}.", "verdict")
    checkpoints = names("tied_for_best_checkpoint")
    if checkpoints and checkpoints != tied:
        title = "Best checkpoint" if len(checkpoints) == 1 else "Tied for best checkpoint"
        yield Sentence(f"{title}{role}: {listed(checkpoints, MOST_NAMED)}.", "verdict")
    if ranking.get("margin_reached") and len(tied) > 1:
        yield Sentence(f"Winner{role}: {players[0]['policy'].removeprefix(folder)}.", "verdict")


def _scale(ranking: Fields, folder: str) -> Iterator[Sentence]:
    """How to read the table's names and ratings."""
    if folder:
        yield Sentence(f"The files are in {folder}")
    anchor = (ranking.get("anchor") or "").removeprefix(folder)
    if ranking["players"][0].get("side"):
        at_1000 = f"{anchor} where it plays, and else the mean" if anchor else "the mean"
        yield Sentence(f"Ratings compare only within a side. On each, 1000 is {at_1000}.")
    elif "elo" in ranking["players"][0]:
        anchor = anchor or "The mean"
        yield Sentence(f"{anchor} is set at 1000; each interval is relative to the whole pool.")
    edge = estimate(ranking["first_side_elo"], ranking.get("first_side_elo_ci95"), in_elo=True)
    if edge:
        yield Sentence(f"The first side is worth {int(edge.text):+} Elo ({edge.interval}).")


def _diagnosis(ranking: Fields, folder: str) -> Parts:
    """What one rating for each player cannot show."""
    for cycle in ranking["cycles"]:
        names = (name.removeprefix(folder) for name in (*cycle, cycle[0]))
        yield Sentence(f"Cycle: {' beats '.join(names)}.", "verdict")
    if ranking.get("nash"):
        shares = ", ".join(
            f"{each['policy'].removeprefix(folder)} {percent(each['weight'])}"
            for each in ranking["nash"]
        )
        yield Sentence(f"One number cannot order these. The Nash mixture: {shares}.", "verdict")
    misfits = ranking.get("misfits")
    if misfits:
        columns = filled(
            column("player", (each["player"].removeprefix(folder) for each in misfits), "name"),
            column("against", (each["opponent"].removeprefix(folder) for each in misfits), "name"),
            column("scored", (percent(each["score"]) for each in misfits)),
            column("predicted", (percent(each["expected"]) for each in misfits)),
            column("games", (count(each["games"]) for each in misfits)),
            column("in a cycle", ("yes" if each["cycle"] else None for each in misfits)),
        )
        yield Table("misfits", "Pairings that the ratings explain worst", columns)
