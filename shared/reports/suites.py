"""The tables of a suite's tasks, which the reports of runs, rankings and duels share."""

from collections.abc import Callable, Sequence
from functools import partial

from scrimmage.shared.contracts.results.reports import Cell, Sentence, Table
from scrimmage.shared.reports.common import Fields, Parts
from scrimmage.shared.reports.figures import (
    bracketed,
    column,
    field_cell,
    figure,
    filled,
    metric_cell,
    metric_names,
)
from scrimmage.shared.wording import listed

_WHOLE = "all tasks"


def task_tables(players: Sequence[Fields], folder: str = "", whose: str = "") -> Parts:
    """For the return and for each metric, a row for each task and a column for each player."""
    if not (players and players[0].get("tasks")):
        return
    measures: dict[str, Callable[[Fields], Cell | None]]
    measures = {"return": partial(field_cell, name="mean_return")}
    measures |= {name: partial(metric_cell, name=name) for name in metric_names(players)}
    for name, cell in measures.items():
        names = [task["task"] for task in players[0]["tasks"]]
        rows = [[*map(cell, player["tasks"]), cell(player)] for player in players]
        if not any(row[-1] for row in rows):  # A player who is rated in Elo has no mean return.
            rows = [row[:-1] for row in rows]
        else:
            names.append(_WHOLE)
        columns = [
            column(player["policy"].removeprefix(folder), row)
            for player, row in zip(players, rows, strict=True)
        ]
        title = f"Mean {name} by task{whose}, with 95% intervals"
        yield Table(f"tasks:{name}", title, [column("task", names, "name"), *columns])


def task_leads(duel: Fields) -> Parts:
    """A duel's lead on each task, and the tasks on which the new policy is worse."""
    tasks = duel.get("tasks")
    if not tasks:
        return
    new, old = (player["policy"] for player in duel["players"])
    columns = filled(
        column("task", (task["task"] for task in tasks), "name"),
        column(new, (figure(task["means"][0], task["lead_ci95"]) for task in tasks)),
        column(old, (figure(task["means"][1], task["lead_ci95"]) for task in tasks)),
        column("lead", (bracketed(task["lead"], task["lead_ci95"]) for task in tasks)),
        column("worse", ("yes" if task["worse"] else None for task in tasks)),
    )
    measure = "score" if "elo" in duel else duel.get("by") or "return"
    # The title counts episodes, because an environment's server may ignore seeds.
    episodes = tasks[0]["seeds"] * (2 if "elo" in duel else 1)
    yield Table("tasks", f"Mean {measure} by task, from {episodes:,} episodes each", columns)
    corrected = f"corrected for {len(tasks):,} tasks"
    if worse := duel["worse_tasks"]:
        names = listed(worse, len(worse))
        yield Sentence(f"{new} is significantly worse on {names} ({corrected}).", "verdict")
    else:
        yield Sentence(f"No task shows {new} to be significantly worse ({corrected}).")
