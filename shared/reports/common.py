"""The parts that the reports of all kinds of result share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from scrimmage.shared.contracts.results.reports import Cell, Column, Report, Sentence, Table
from scrimmage.shared.contracts.skipped import causes
from scrimmage.shared.limits import RATE
from scrimmage.shared.reports.figures import (
    column,
    count,
    counted,
    filled,
    metric_cell,
    metric_names,
)

Fields = Mapping[str, Any]
"""A result's document, or an object in it."""
Parts = Iterator[Table | Sentence]

MOST_NAMED = 5
_ACTIONS = {"greedy": "greedy actions", "sample": "sampled actions"}
_INFERENCE = {
    "local": " Networks ran beside the environment.",
    "bus": " Networks ran on the bus.",
    "mixed": " Networks ran both beside the environment and on the bus.",
}
_COUNTS: dict[str, Callable[[Fields], int | None]] = {
    "illegal actions": lambda player: player.get("illegal_actions"),
    "mask overrides": lambda player: player.get("mask_overrides"),
    "replies": lambda player: player.get("replies", {}).get("total"),
    "illegal replies": lambda player: player.get("replies", {}).get("illegal"),
    "cut off": lambda player: player.get("replies", {}).get("cut_off"),
    "prompt tokens": lambda player: player.get("tokens", {}).get("prompt"),
    "completion tokens": lambda player: player.get("tokens", {}).get("completion"),
}


def report(result: Fields, facts: Sequence[str], findings: Iterable[Table | Sentence]) -> Report:
    """A kind's own `facts` and `findings`, and then what every result has to say."""
    subject = result.get("env") or result["kind"].title()
    players = result.get("players")
    tasks = players[0].get("tasks") if players else None
    if tasks:
        subject += f" ({len(tasks):,} tasks)"
    elif result.get("task"):
        subject += f" ({result['task']})"
    facts = list(facts)
    if result.get("by"):
        facts.append(f"by {'lowest' if result['lower_is_better'] else 'highest'} {result['by']}")
    if "seed" in result:
        facts.append(f"seed {result['seed']}")
    if result.get("actions"):
        facts.append(_ACTIONS[result["actions"]])
    if result.get("search"):
        facts.append(f"search with {result['search']:,} simulations")
    if result.get("openings"):
        facts.append(counted(result["openings"], "random opening step"))
    warnings = [Sentence(text, "warning", names_options=True) for text in result["warnings"]]
    return Report(subject, facts, [*findings, *skipped(result), *warnings, *_ending(result)])


def policy_column(players: Sequence[Fields], folder: str = "") -> Column:
    names = (player["policy"] for player in players)
    return column(
        "policy", (Cell(name.removeprefix(folder), policy=name) for name in names), "name"
    )


def metric_columns(players: Sequence[Fields]) -> list[Column]:
    return [
        column(name, (metric_cell(player, name) for player in players))
        for name in metric_names(players)
    ]


def counts(players: Sequence[Fields], folder: str = "") -> Parts:
    """A table of the players that broke a rule or spent tokens, if any did."""
    shown = [player for player in players if any(read(player) for read in _COUNTS.values())]
    if shown:
        columns = [
            column(heading, (count(read(player)) for player in shown))
            for heading, read in _COUNTS.items()
            if any(map(read, shown))
        ]
        yield Table("counts", "Counts", filled(policy_column(shown, folder), *columns))


def stated_limits(players: Sequence[Fields]) -> Iterator[Sentence]:
    """Sentences on the unseen episode that the intervals of these graded players allow for."""
    start = "Intervals allow for an unseen episode with"
    floors = [each["return_floor"] for each in players if each.get("return_floor") is not None]
    if floors:
        varies = ", depending on the policy" if " to " in _span(floors) else ""
        yield Sentence(f"{start} a return as low as {_span(floors)}{varies}.")
    for name in metric_names(players):
        grades = [player.get("metrics", {}).get(name, {}) for player in players]
        limits = [grade[end] for grade in grades for end in ("floor", "ceiling") if end in grade]
        if limits and (min(limits), max(limits)) != RATE.bounds:
            yield Sentence(f"{start} {name} from {_span(limits)}.")


def _span(limits: Sequence[float]) -> str:
    """The range of these limits as text, unrounded, since they are declared and not estimated."""
    return " to ".join(dict.fromkeys(f"{end:z.6g}" for end in (min(limits), max(limits))))


def speed(job: Fields) -> Sentence:
    rate = "at once"
    if job["seconds"]:
        per_second = job["steps"] / job["seconds"]
        rate = f"{per_second:{',.0f' if per_second >= 10 else '.2g'}} a second"
    where = _INFERENCE.get(job.get("inference", ""), "")
    if job.get("stepping"):
        where += f" {job['stepping']}"
    return Sentence(
        f"{job['steps']:,} steps in {job['seconds']:.2f} s ({rate}).{where}", "progress"
    )


def skipped(result: Fields) -> Iterator[Sentence]:
    """A sentence for each cause."""
    for cause in causes((entry["policy"], entry["reason"]) for entry in result.get("skipped", ())):
        text = f"Skipped {cause.text(MOST_NAMED)}"
        yield Sentence(text, "skipped", names_options=True, files=cause.names)


def _ending(job: Fields) -> Iterator[Sentence]:
    """A job's id and status, and why it failed or waits. Other results have no such ending."""
    if "episodes_done" not in job or not job.get("id"):
        return
    episodes = f"{job['episodes_done']:,} episodes"
    if job.get("reused_episodes"):
        text = f"Reused {job['reused_episodes']:,} of {episodes}. `fresh=True` plays them anew."
        yield Sentence(text, "progress", names_options=True)
    played = f"{episodes} played in {job['seconds']:.2f} s"
    text = f"{job['kind'].title()} {job['id']}: {job['status']}, {played}."
    error = job.get("error") or {}
    cause = error.get("message") or job.get("waiting_for")
    # An error without an option may quote another library's keywords, which must stay as they are.
    yield Sentence(f"{text} {cause}" if cause else text, "status", bool(error.get("option")))
