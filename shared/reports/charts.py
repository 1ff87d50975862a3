"""Chooses what the HTML report plots for each kind of result. `svg.py` draws it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scrimmage.shared.contracts.results.reports import Cell, Column, Report, Table
from scrimmage.shared.reports.common import Fields
from scrimmage.shared.reports.duels import lead_field
from scrimmage.shared.reports.rankings import rating

MOST_ROWS = 40
MOST_SERIES = 12
Ends = Sequence[float | None] | None


@dataclass
class IntervalRow:
    label: str
    value: float
    ci95: Ends


@dataclass
class IntervalChart:
    """A dot with its interval for each row. `reference` is a value to mark with a line."""

    title: str
    rows: list[IntervalRow]
    reference: float | None = None


@dataclass
class CurvePoint:
    x: float
    y: float
    ci95: Ends = None


@dataclass
class LineChart:
    title: str
    x_label: str
    series: dict[str, list[CurvePoint]]
    has_dots: bool = True


Chart = IntervalChart | LineChart


def charts_of(result: Fields, report: Report) -> Iterator[Chart]:
    for part in report.parts:
        if isinstance(part, Table):
            yield from _estimates(part)
    own = _OWN_CHARTS.get(result["kind"])
    for chart in own(result) if own else ():
        if isinstance(chart, LineChart):
            drawn = [(name, points) for name, points in chart.series.items() if points]
            chart.series = dict(drawn[:MOST_SERIES])
            chart.title += _cut(len(drawn), MOST_SERIES)
            if not drawn:
                continue
        yield chart


def _cut(size: int, most: int) -> str:
    return f" (the first {most} of {size:,})" if size > most else ""


def _estimates(table: Table) -> Iterator[IntervalChart]:
    """The estimates of a table, or each player's figures in a table of tasks."""
    names = [each for each in table.columns if each.role == "name" and each.heading != "#"]
    is_by_task = table.name.startswith("tasks:")
    columns = [
        each for each in table.columns if each.role == ("number" if is_by_task else "estimate")
    ]
    rows = []
    for row, labels in enumerate(zip(*(_labels(table, each) for each in names), strict=True)):
        for column in columns:
            cell = column.cells[row]
            if cell and cell.value is not None:
                own = (*labels, Cell(column.heading) if is_by_task and columns[1:] else None)
                label = ", ".join(each.text for each in own if each)
                rows.append(IntervalRow(label, cell.value, cell.ci95))
    if rows:
        measure = "mean return" if columns[0].heading == "mean" else columns[0].heading
        title = measure[:1].upper() + measure[1:] if " " in measure else measure
        title += ", with 95% intervals" if any(row.ci95 for row in rows) else ""
        title = table.title if is_by_task else title
        yield IntervalChart(title + _cut(len(rows), MOST_ROWS), rows[:MOST_ROWS])


def _labels(table: Table, names: Column) -> Sequence[Cell | None]:
    """A sweep's value is shown with its argument's name, as in `g=5`."""
    if table.name == "points" and names.heading != "policy":
        return [cell and Cell(f"{names.heading}={cell.text}") for cell in names.cells]
    return names.cells


def _returns(run: Fields) -> Iterator[Chart]:
    series = {}
    for number, player in enumerate(run.get("players", ()), 1):
        bins = player.get("return_histogram")
        if bins:
            heights = [0, *bins["counts"], 0]
            corners = [
                CurvePoint(edge, height)
                for index, edge in enumerate(bins["edges"])
                for height in heights[index : index + 2]
            ]
            name = player["policy"]
            series[f"{name} ({number})" if name in series else name] = corners
    yield LineChart("Episodes by their return", "return", series, has_dots=False)


def _by_step(result: Fields) -> Iterator[Chart]:
    """A curve for each training run, whose checkpoints' names differ only in their steps."""
    series = defaultdict(list)
    stepped = [player for player in result["players"] if player.get("step") is not None]
    for player in sorted(stepped, key=lambda player: player["step"]):
        is_exploit = result["kind"] == "exploit"
        cell = Cell("", value=player["nash_conv"]) if is_exploit else rating(result, player)
        if cell and cell.value is not None:
            start, step, end = player["policy"].rpartition(str(player["step"]))
            name = f"{start.rstrip('0')}*{end}" if step else end
            name += f" as {player['side']}" if player.get("side") else ""
            series[name].append(CurvePoint(player["step"], cell.value, cell.ci95))
    if len({player["step"] for player in stepped}) > 1:
        measure = "NashConv" if result["kind"] == "exploit" else "Rating"
        longest_first = sorted(series.items(), key=lambda item: -len(item[1]))
        yield LineChart(f"{measure} over training", "training step", dict(longest_first))


def _lead(duel: Fields) -> Iterator[Chart]:
    if duel.get("games"):
        name = lead_field(duel)
        unit = "Elo" if name == "elo" else duel.get("by") or "return"
        new, old = (player["policy"] for player in duel["players"])
        rows = [IntervalRow(new, duel[name], duel[f"{name}_ci95"])]
        yield IntervalChart(f"Lead over {old} in {unit}, with its 95% interval", rows, 0)
    tasks = duel.get("tasks", [])
    if tasks:
        rows = [IntervalRow(task["task"], task["lead"], task["lead_ci95"]) for task in tasks]
        yield IntervalChart(f"Lead by task{_cut(len(rows), MOST_ROWS)}", rows[:MOST_ROWS], 0)


def _comparison(result: Fields) -> Iterator[Chart]:
    def curves(field: str) -> dict[str, list[CurvePoint]]:
        return {
            each["algorithm"]: [*map(CurvePoint, curve["x"], curve["y"], curve["ci95"])]
            for each in result.get("algorithms", ())
            if (curve := each.get(field))
        }

    title = "Share of training runs above each score"
    yield LineChart(title, "normalised score", curves("profile"), has_dots=False)
    yield LineChart("IQM over training", "training step", curves("curve"))


def _learning_curve(training: Fields) -> Iterator[Chart]:
    labels = {
        "mean_return": "mean of all tried",
        "best_return": "the generation's best",
        "confirmed_return": "on fresh seeds",
    }
    rows = training["curve"]
    series = {
        label: [CurvePoint(row["episodes"], row[field]) for row in rows if row[field] is not None]
        for field, label in labels.items()
    }
    yield LineChart("Mean return over training", "episodes played", series)


_OWN_CHARTS = {
    "run": _returns,
    "ranking": _by_step,
    "league": _by_step,
    "exploit": _by_step,
    "duel": _lead,
    "comparison": _comparison,
    "training": _learning_curve,
}
