"""Exports a comparison or a sweep: its report for people, and its figures for programs."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scrimmage.shared.contracts.results.reports import Cell
from scrimmage.shared.reports import markup
from scrimmage.shared.reports.comparisons import AGGREGATE_TITLES, measure, setting_text
from scrimmage.shared.reports.figures import bracketed, field_cell, metric_cell, metric_names
from scrimmage.shared.reports.kinds import report_of
from scrimmage.shared.reports.spreadsheets import as_text

MEDIA_TYPES = {
    "md": "text/markdown",
    "tex": "application/x-tex",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "json": "application/json",
}


def records(result: Any) -> list[dict[str, Any]]:
    """Every figure of the tables at full precision, a row each."""
    return list(_sweep_records(result) if result["kind"] == "sweep" else _records(result))


def export(result: Any, suffix: str) -> bytes:
    """The file for one of `MEDIA_TYPES`."""
    if suffix in ("csv", "parquet"):
        return table_file(records(result), suffix)
    if suffix == "json":
        return json.dumps(result, indent=2).encode()
    render = markup.markdown if suffix == "md" else markup.latex
    return render(report_of(result)).encode()


def table_file(rows: Sequence[Mapping[str, Any]], suffix: str) -> bytes:
    """Rows as a `csv` or a `parquet` file."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    if suffix == "parquet":
        import pyarrow
        import pyarrow.parquet

        table = pyarrow.table({name: [row.get(name) for row in rows] for name in names})
        file = io.BytesIO()
        pyarrow.parquet.write_table(table, file)
        return file.getvalue()
    text = io.StringIO()
    for cells in (names, *(map(row.get, names) for row in rows)) if rows else ():
        csv.writer(text).writerow(as_text(c) if isinstance(c, str) else c for c in cells)
    return text.getvalue().encode()


def _records(result: Any) -> Iterator[dict[str, Any]]:
    def record(algorithm: str, statistic: str, figure: Cell | None, **more: Any) -> dict[str, Any]:
        labels = {"algorithm": algorithm, "statistic": statistic}
        return labels | dict.fromkeys(("env", "over", "seeds")) | more | _spread("value", figure)

    for each in result["algorithms"]:
        algorithm = each["algorithm"]
        yield from (record(algorithm, name, field_cell(each, name)) for name in AGGREGATE_TITLES)
        for cell in each["envs"]:
            figures = {measure(result): field_cell(cell, "mean_score")}
            figures |= {name: metric_cell(cell, name) for name in cell["metrics"]}
            for name, figure in figures.items():
                yield record(
                    algorithm, f"mean_{name}", figure, env=cell["env"], seeds=cell["seeds"]
                )
    for each in result["improvements"]:
        figure = bracketed(each["probability"], each["ci95"])
        yield record(each["algorithm"], "improvement", figure, over=each["over"])
        if more := each.get("more_seeds"):
            yield record(each["algorithm"], "more_seeds", bracketed(more, None), over=each["over"])


def _sweep_records(result: Any) -> Iterator[dict[str, Any]]:
    # A column has one type, so only a key whose values are all numbers keeps them as they are.
    numeric = {k for k, values in result["sweep"].items() if {*map(type, values)} <= {int, float}}
    played = [(point, player) for point in result["points"] for player in point["players"]]
    metrics = metric_names(player for _, player in played)
    for point, player in played:
        own = {"policy": player["policy"], "run": point["run"]}
        own |= _spread("mean_return", field_cell(player, "mean_return"))
        own["return_floor"] = player.get("return_floor")
        for name in metrics:
            own |= _spread(name, metric_cell(player, name))
            grade = player["metrics"].get(name, {})
            own |= {f"{name}_{limit}": grade.get(limit) for limit in ("floor", "ceiling")}
        settings = {}
        for key, value in point["settings"].items():
            heading = f"env_args.{key}" if key in own else key
            settings[heading] = value if key in numeric else setting_text(value)
        yield settings | own


def _spread(name: str, figure: Cell | None) -> dict[str, Any]:
    low, high = (figure and figure.ci95) or (None, None)
    return {name: figure and figure.value, f"{name}_low": low, f"{name}_high": high}
