"""Prints results in a terminal: whole, or in a line while they are played."""

import sys
from collections import Counter
from typing import Any

from scrimmage.cli.output import print_json, warn, with_flags
from scrimmage.shared.reports import common, duels, rankings
from scrimmage.shared.reports.kinds import report_of
from scrimmage.shared.reports.plain_text import write_report


def print_result(result: Any, as_json: bool = False) -> None:
    if as_json:
        print_json(result)
    else:
        write_report(report_of(result), sys.stdout, with_flags)


def progress_note(job: Any) -> str:
    """What the progress bar says of a job, beside its episodes."""
    if "runs" in job:
        return f"{job.runs_done:,} of {job.runs:,} runs"
    if "llr" in job:
        return duels.evidence(job)
    return f"leading: {job.players[0].policy}" if job.get("games") else ""


def print_arrivals(ranking: Any, known: set[Any]) -> None:
    """Print a line for each rated player that is not in `known`, and add it there."""
    for line in (*common.skipped(ranking), *ranking.warnings):
        warn(with_flags(str(line)))
    sizes = Counter(player.side for player in ranking.players)
    for place, player in rankings.places(ranking.players):
        rating = rankings.rating(ranking, player)
        if rating and rankings.member_key(player) not in known:
            known.add(rankings.member_key(player))
            role = f" as {player.side}" if player.side else ""
            value = f"{rating.text}{' Elo' if 'elo' in player else ''} ({rating.interval})"
            warn(f"{player.policy}{role}: {value}, place {place} of {sizes[player.side]}")
