"""A ranking or a league, as a table and a verdict."""

from collections import Counter
from itertools import groupby
from typing import Any

from scrimmage.cli.output import (
    figure,
    metric_cells,
    print_ending,
    print_floor,
    print_heading,
    print_reuse,
    print_table,
    print_tokens,
    print_warnings,
    say,
    skipped_lines,
    warn,
    with_flags,
)
from scrimmage.shared.wording import listed

_MOST_NAMED = 5
_MOST_MISFITS = 3


def print_ranking(ranking: Any) -> None:
    from scrimmage.client.rating_plots import common_folder

    league = ranking.name if ranking.kind == "league" else ranking.get("league")
    count = len(ranking.players)
    size = f"{count:,} player{'' if count == 1 else 's'}, {ranking.get('games', 0):,} games"
    if ranking.get("by"):
        size += f", by {'lowest' if ranking.lower_is_better else 'highest'} {ranking.by}"
    print_heading(ranking, f"league {league}, {size}" if league else size)
    if ranking.get("games"):
        folder = common_folder([player.policy for player in ranking.players])
        _print_players(ranking, folder)
        _print_verdict(ranking, folder)
    rated = {_key(player) for player in ranking.players if player.games}
    unrated = [m.policy for m in ranking.get("members", ()) if _key(m) not in rated]
    if unrated:
        cure = "They wait for opponents or, where a rating was cancelled, to be added again."
        say(f"Not rated yet: {_some(unrated)}. {cure}")
    for line in skipped_lines(ranking):
        say(line)
    print_tokens(ranking.players)
    print_warnings(ranking)
    if ranking.kind == "ranking":
        played = f", {ranking.episodes_done:,} games played in {ranking.seconds:.2f} s"
        print_reuse(ranking)
        print_ending(ranking, played)


def print_arrivals(ranking: Any, known: set[str]) -> None:
    """A line for each rated player that is not `known` yet, and then is."""
    from scrimmage.client.rankings import places

    for line in (*skipped_lines(ranking), *map(with_flags, ranking.warnings)):
        warn(line)
    sizes = Counter(player.side for player in ranking.players)
    for place, player in places(ranking.players):
        if player.games and _key(player) not in known:
            known.add(_key(player))
            value, interval = ranking.estimate(player)
            in_elo = "elo" in player
            rating = f"{value:.0f} Elo" if in_elo else f"{figure(value, interval)}"
            rating += f" ({interval_text(interval, in_elo)})"
            role = f" as {player.side}" if player.side else ""
            warn(f"{player.policy}{role}: {rating}, place {place} of {sizes[player.side]}")


def _key(player: Any) -> str:
    return f"{player.policy_id} {player.get('side')}"


def interval_text(interval: Any, in_elo: bool = True) -> str:
    low, high = (
        None if end is None else f"{end:.0f}" if in_elo else figure(end, interval)
        for end in interval or (None, None)
    )
    if low is None:
        return "none" if high is None else f"below {high}"
    return f"above {low}" if high is None else f"{low} to {high}"


def _print_players(ranking: Any, folder: str) -> None:
    from scrimmage.client.rankings import places

    groups = len({player.get("group") for player in ranking.players if player.games}) > 1
    cells = [_cells(place, p, folder, groups) for place, p in places(ranking.players)]
    shown = [
        name
        for name in {n: None for row in cells for n in row}
        if any(row.get(name) is not None for row in cells)
    ]
    print_table(shown, ([row.get(name) for name in shown] for row in cells), 2 + ("side" in shown))


def _cells(place: int, player: Any, folder: str, groups: bool) -> dict[str, str | None]:
    if "elo" in player:
        score = (player.wins + player.draws / 2) / max(player.games, 1)
        rating = {
            "Elo": f"{player.elo:.0f}",
            "95% interval": interval_text(player.elo_ci95),
            "online": f"{player.online_elo:.0f}" if "online_elo" in player else None,
            "score": f"{score:.0%}",
        }
        rating = rating if player.games else dict.fromkeys(rating)
    else:
        rating = {
            "mean": figure(player.mean_return, player.mean_return_ci95),
            "95% interval": interval_text(player.mean_return_ci95, in_elo=False),
        }
    return {
        "#": f"{place}{'*' if player.tied_for_best else ''}",
        "side": player.get("side"),
        "policy": player.policy.removeprefix(folder),
        "step": None if player.step is None else f"{player.step:,}",
        **rating,
        **metric_cells(player),
        "games": f"{player.games:,}",
        "group": str(player.group) if groups else None,
    }


def _print_verdict(ranking: Any, folder: str) -> None:
    say("")
    for side, players in groupby(ranking.players, lambda player: player.get("side")):
        _print_best(ranking, list(players), f" as {side}" if side else "", folder)
    for sentence in ranking.get("conclusions", ()):
        say(sentence)
    print_floor(ranking.players)
    if folder:
        say(f"The files are in {folder}")
    if ranking.players[0].get("side"):
        anchor = (ranking.anchor or "").removeprefix(folder)
        at_1000 = f"{anchor} where it plays, and else the mean" if anchor else "the mean"
        say(f"Ratings compare only within a side. On each, 1000 is {at_1000}.")
    elif "elo" in ranking.players[0]:
        anchor = (ranking.anchor or "The mean").removeprefix(folder)
        say(f"{anchor} is set at 1000; each interval is relative to the whole pool.")
    if ranking.first_side_elo is not None:
        side = f"{ranking.first_side_elo:+.0f} Elo ({interval_text(ranking.first_side_elo_ci95)})"
        say(f"The first side is worth {side}.")
    for misfit in ranking.get("misfits", [])[:_MOST_MISFITS]:
        player, opponent = (misfit[role].removeprefix(folder) for role in ("player", "opponent"))
        scores = f"{misfit.score:.0%} against {opponent}, not the {misfit.expected:.0%} predicted"
        say(f"Misfit: {player} scores {scores}.")
    for cycle in ranking.cycles:
        names = (name.removeprefix(folder) for name in (*cycle, cycle[0]))
        say(f"Cycle: {' beats '.join(names)}.")
    if ranking.get("nash"):
        shares = ", ".join(f"{e.policy.removeprefix(folder)} {e.weight:.0%}" for e in ranking.nash)
        say(f"One number cannot order these. The Nash mixture: {shares}.")


def _print_best(ranking: Any, players: list[Any], role: str, folder: str) -> None:
    tied = [p.policy.removeprefix(folder) for p in players if p.tied_for_best]
    replayed = "margin" not in ranking and any(player.get("finals") for player in players)
    rematch = " after a rematch on fresh seeds" if replayed else ""
    if len(tied) > 1:
        say(f"* Tied for best{role}{rematch}: {_some(tied)}.")
    elif tied and len(players) > 1:
        say(f"* Best{role}: {tied[0]}, significantly ahead{rematch}.")
    best = [p.policy.removeprefix(folder) for p in players if p.get("tied_for_best_checkpoint")]
    if best and best != tied:
        title = "Best checkpoint" if len(best) == 1 else "Tied for best checkpoint"
        say(f"{title}{role}: {_some(best)}.")
    if ranking.get("margin_reached") and len(tied) > 1:
        say(f"Winner{role}: {players[0].policy.removeprefix(folder)}.")


def _some(names: list[str]) -> str:
    return listed(names, _MOST_NAMED)
