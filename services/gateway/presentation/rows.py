"""Episodes as users read them: JSON columns, JSON Lines and CSV."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.metrics import kept_metrics
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.reports.spreadsheets import as_text
from scrimmage.shared.suites import task_indices

_to_json = partial(json.dumps, allow_nan=False, separators=(",", ":"))
PER_PLAYER = {
    "sides": "side",
    "returns": "return",
    "players": "player",
    "names": "name",
    "policies": "policy",
}


def metric_names(summary: Mapping[str, Any] | None) -> list[str]:
    """The metrics of a whole job. A part of it may lack `success`, and must have its column."""
    players = (summary or {}).get("players", ())
    return list({name: None for player in players for name in player.get("metrics", ())})


def columns(
    episodes: Episodes, plan: Plan, start: int, stop: int, metrics: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """Those of `episodes` that are numbered `start` to `stop`, a list for each field of a row."""
    start = max(start, episodes.start)
    stop = min(stop, episodes.stop)
    own = slice(start - episodes.start, stop - episodes.start)
    ends = np.where(episodes.truncated[own], "truncated", "terminated").tolist()
    reasons = [episodes.reasons[code] for code in episodes.reason[own].tolist()]
    table = {
        "episode": list(range(start, stop)),
        "seed": episodes.seed[own].tolist(),
        "length": episodes.length[own].tolist(),
        "end": ends,
        "reason": [reason or end for reason, end in zip(reasons, ends, strict=True)],
        "sides": episodes.sides[own].tolist(),
        "returns": episodes.returns[own].tolist(),
        "winner": [None if won == NO_WINNER else won for won in episodes.winner[own].tolist()],
    }
    if plan.spec.suite:
        tasks = task_indices(episodes.seed[own], len(plan.spec.suite))
        table["task"] = np.array(plan.spec.suite, object)[tasks].tolist()
    kept = {}
    for metric in kept_metrics(plan.metrics, plan.spec.trusted):
        if metric in plan.metrics or metric.name in (*metrics, *episodes.metrics):
            absent = np.full(episodes.returns.shape, np.nan)
            values = metric.filled(episodes.metrics.get(metric.name, absent)[own])
            kept[metric.name] = np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    if kept:
        by_row = zip(*kept.values(), strict=True)
        table["metrics"] = [dict(zip(kept, row, strict=True)) for row in by_row]
    if each := max(policy.episodes_each for policy in plan.policies):
        table["candidate"] = (np.arange(start, stop) // each).tolist()
    if plan.pairings_vary:
        table["players"] = episodes.players[own].tolist()
        names = np.array([player.name for player in plan.players], object)
        table["names"] = names[episodes.players[own]].tolist()
    if any(len(player.policies) > 1 for player in plan.players):
        ids = np.array([policy.id for policy in plan.policies], object)
        table["policies"] = ids[episodes.policies[own]].tolist()
    return table


def played_by(episodes: Episodes, players: Sequence[Sequence[int]]) -> NDArray[np.bool_]:
    """`[episodes]`: whether one out of each list of `players` took part."""
    chosen = np.ones(len(episodes), np.bool_)
    for alike in players:
        chosen &= np.isin(episodes.players, alike).any(axis=1)
    return chosen


def of_task(episodes: Episodes, plan: Plan, task: str) -> NDArray[np.bool_]:
    """`[episodes]`: whether it is an episode of `task`."""
    tasks = plan.spec.suite or [plan.spec.task]
    is_wanted = np.array([each == task for each in tasks])
    return is_wanted[task_indices(episodes.seed, len(tasks))]


def only(table: dict[str, list[Any]], places: Sequence[int]) -> dict[str, list[Any]]:
    return {name: [values[place] for place in places] for name, values in table.items()}


def json_lines(table: dict[str, list[Any]], first: bool) -> str:
    rows = zip(*table.values(), strict=True)
    return "".join(_to_json(dict(zip(table, row, strict=True))) + "\n" for row in rows)


def flattened(table: dict[str, list[Any]]) -> dict[str, Sequence[Any]]:
    """A list becomes a column for each player: `return_0`, `return_1`."""
    flat: dict[str, Sequence[Any]] = {}
    for name, values in table.items():
        if name in PER_PLAYER:
            for position, column in enumerate(zip(*values, strict=True)):
                flat[f"{PER_PLAYER[name]}_{position}"] = column
        elif name == "metrics":
            for metric in values[0]:
                title = f"info.{metric}" if metric in PER_PLAYER.values() else metric
                by_player = zip(*(row[metric] for row in values), strict=True)
                flat |= {f"{title}_{position}": cells for position, cells in enumerate(by_player)}
        elif isinstance(values[0], dict):
            flat[name] = list(map(_to_json, values))
        else:
            flat[name] = values
    return flat


def csv_lines(table: dict[str, list[Any]], first: bool) -> str:
    flat = {
        name: map(as_text, column) if isinstance(column[0], str) else column
        for name, column in flattened(table).items()
    }
    text = io.StringIO()
    writer = csv.writer(text)
    if first:
        writer.writerow(map(as_text, flat))
    writer.writerows(zip(*flat.values(), strict=True))
    return text.getvalue()
