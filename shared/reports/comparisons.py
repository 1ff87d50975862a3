"""The reports of comparisons and sweeps."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from scrimmage.shared.contracts.results.reports import Cell, Report, Sentence, Table
from scrimmage.shared.reports import common
from scrimmage.shared.reports.common import Fields, Parts
from scrimmage.shared.reports.figures import (
    bracketed,
    column,
    count,
    counted,
    field_cell,
    figure,
    filled,
    metric_cell,
    metric_names,
)

AGGREGATE_TITLES = {
    "iqm": "IQM",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap",
}
_SCALES = {"minmax": "Min-max normalised", "atari": "Human-normalised", "none": "Unnormalised"}


def measure(result: Fields) -> str:
    """What a comparison's scores are."""
    return result.get("by") or ("return" if result.get("runs") else "score")


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def comparison_report(result: Fields) -> Report:
    if result["status"] != "done":
        return common.report(result, [], ())
    runs = sum(score["chosen"] for score in result["scores"])
    facts = [counted(len(result["algorithms"]), "algorithm"), counted(runs, "training run")]
    return common.report(result, facts, _comparison(result))


def sweep_report(result: Fields) -> Report:
    return common.report(result, [], _sweep(result) if result.get("points") else ())


def _comparison(result: Fields) -> Parts:
    algorithms = result["algorithms"]
    names = [each["algorithm"] for each in algorithms]
    aggregates = [
        column(title, (field_cell(each, key) for each in algorithms))
        for key, title in AGGREGATE_TITLES.items()
    ]
    aggregates[0].role = "estimate"
    scale = _SCALES.get(result["normalize"], "Normalised")
    title = f"{scale} {measure(result)}, with 95% intervals over training seeds"
    yield Table("algorithms", title, [column("Algorithm", names, "name"), *aggregates])

    yield _by_env(algorithms, measure(result), partial(field_cell, name="mean_score"))
    for name in metric_names(env for each in algorithms for env in each["envs"]):
        if name != measure(result):
            yield _by_env(algorithms, name, partial(metric_cell, name=name))

    chances = {
        (each["algorithm"], each["over"]): bracketed(each["probability"], each["ci95"])
        for each in result["improvements"]
    }
    if chances:
        columns = [column(over, (chances.get((name, over)) for name in names)) for over in names]
        title = "Probability of improvement of each row over each column"
        yield Table("improvements", title, [column("Algorithm", names, "name"), *columns])
    yield from (Sentence(text, "verdict") for text in result.get("conclusions", ()))
    yield _training_runs(result)


def _by_env(algorithms: list[Fields], what: str, cell: Callable[[Fields], Cell | None]) -> Table:
    envs = sorted({own["env"] for each in algorithms for own in each["envs"]})
    columns = [column("Environment", envs, "name")]
    for each in algorithms:
        cells = {own["env"]: cell(own) for own in each["envs"]}
        columns.append(column(each["algorithm"], map(cells.get, envs)))
    return Table("environments", f"Mean {what} over training seeds", columns)


def _training_runs(result: Fields) -> Table:
    runs = [each for each in result["scores"] if each["chosen"]]
    columns = filled(
        column("Algorithm", (Cell(run["algorithm"], job=run.get("run")) for run in runs), "name"),
        column("Environment", (run["env"] for run in runs), "name"),
        column("Seed", (run["seed"] for run in runs), "name"),
        column("Step", (count(run["step"]) for run in runs)),
        column("Score", (figure(run["score"]) for run in runs)),
    )
    return Table("scores", "Each training run", columns, folded=True)


def _sweep(result: Fields) -> Parts:
    points = [point for point in result["points"] for _ in point["players"]]
    players = [player for point in result["points"] for player in point["players"]]
    settings = [
        column(key, (Cell(setting_text(p["settings"][key]), job=p["run"]) for p in points), "name")
        for key in result["sweep"]
    ]
    means = column("mean return", (field_cell(each, "mean_return") for each in players), "estimate")
    columns = [*settings, common.policy_column(players), means, *common.metric_columns(players)]
    # The limits are in the title, so that they stay with the table in a paper.
    title = f"{result['env']}: means with 95% intervals"
    limits = " ".join(map(str, common.stated_limits(players)))
    yield Table("points", f"{title}. {limits}" if limits else title, columns)

    if result["status"] != "done":
        yield Sentence(f"These are {len(result['points']):,} of its {result['runs']:,} settings.")

    labelled = []
    for point, player in zip(points, players, strict=True):
        prefix = "".join(f"{key}={value}, " for key, value in point["settings"].items())
        labelled.append({**player, "policy": prefix + player["policy"]})
    yield from common.counts(labelled)
