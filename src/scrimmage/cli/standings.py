"""A ranking or a league, as a table and a verdict."""

from collections import defaultdict
from typing import Any

from scrimmage.cli.output import (
    figure,
    print_ending,
    print_heading,
    print_table,
    print_warnings,
    say,
    warn,
    with_flags,
)

_MOST_NAMED = 5


def print_ranking(ranking: Any) -> None:
    from scrimmage.client.rating_plots import common_folder

    league = ranking.get("league") or ranking.get("name")
    count = len(ranking.players)
    size = f"{count:,} player{'' if count == 1 else 's'}, {ranking.get('games', 0):,} games"
    print_heading(ranking, f"league {league}, {size}" if league else size)
    if ranking.get("games"):
        folder = common_folder([player.policy for player in ranking.players])
        _print_players(ranking, folder)
        _print_verdict(ranking, folder)
    rated = {player.policy_id for player in ranking.players if player.games}
    unrated = [m.policy for m in ranking.get("members", ()) if m.policy_id not in rated]
    if unrated:
        say(f"Not rated yet: {_some(unrated)}. Where a rating was cancelled, add them again.")
    for line in _skipped(ranking):
        say(line)
    print_warnings(ranking)
    if ranking.kind == "ranking":
        played = f", {ranking.episodes_done:,} games played in {ranking.seconds:.2f} s"
        print_ending(ranking, played)


def print_arrivals(ranking: Any, known: set[str]) -> None:
    """A line for each rated player that is not `known` yet, and then is."""
    for line in (*_skipped(ranking), *map(with_flags, ranking.warnings)):
        warn(line)
    for place, player in enumerate(ranking.players, 1):
        if player.games and player.policy_id not in known:
            known.add(player.policy_id)
            rating = f"{player.elo:.0f} Elo ({interval_text(player.elo_ci95)})"
            warn(f"{player.policy}: {rating}, place {place} of {len(ranking.players)}")


def interval_text(interval: Any, in_elo: bool = True) -> str:
    low, high = (
        None if end is None else f"{end:.0f}" if in_elo else figure(end, interval)
        for end in interval or (None, None)
    )
    if low is None:
        return "none" if high is None else f"below {high}"
    return f"above {low}" if high is None else f"{low} to {high}"


def _print_players(ranking: Any, folder: str) -> None:
    groups = len({player.get("group") for player in ranking.players if player.games}) > 1
    cells = [_cells(place, p, folder, groups) for place, p in enumerate(ranking.players, 1)]
    shown = [name for name in cells[0] if any(row[name] is not None for row in cells)]
    print_table(shown, ([row[name] for name in shown] for row in cells), text_columns=2)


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
        "policy": player.policy.removeprefix(folder),
        "step": None if player.step is None else f"{player.step:,}",
        **rating,
        "games": f"{player.games:,}",
        "group": str(player.group) if groups else None,
    }


def _print_verdict(ranking: Any, folder: str) -> None:
    tied = [p.policy.removeprefix(folder) for p in ranking.players if p.tied_for_best]
    replayed = any(player.get("finals") for player in ranking.players)
    rematch = " after a rematch on fresh seeds" if replayed else ""
    if len(tied) > 1:
        say(f"\n* Tied for best{rematch}: {_some(tied)}.")
    elif len(ranking.players) > 1:
        say(f"\n* Best: {tied[0]}, significantly ahead{rematch}.")
    if folder:
        say(f"The files are in {folder}")
    if ranking.first_side_elo is not None:
        anchor = (ranking.anchor or "The mean").removeprefix(folder)
        side = f"{ranking.first_side_elo:+.0f} Elo ({interval_text(ranking.first_side_elo_ci95)})"
        say(f"{anchor} is set at 1000; each interval is relative to the whole pool.")
        say(f"The first side is worth {side}.")
    for cycle in ranking.cycles:
        names = (name.removeprefix(folder) for name in (*cycle, cycle[0]))
        say(f"Cycle: {' beats '.join(names)}.")
    if ranking.cycles:
        shares = ", ".join(f"{e.policy.removeprefix(folder)} {e.weight:.0%}" for e in ranking.nash)
        say(f"One number cannot order these. The Nash mixture: {shares}.")


def _skipped(ranking: Any) -> list[str]:
    by_reason = defaultdict(list)
    for entry in ranking.get("skipped", ()):
        by_reason[with_flags(entry.reason)].append(entry.policy)
    return [f"Skipped {_some(names)}: {reason}" for reason, names in by_reason.items()]


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
