"""A comparison or a sweep as tables: for people, for a paper, and for programs."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from scrimmage.shared.limits import stated_limits
from scrimmage.shared.reports.spreadsheets import as_text
from scrimmage.shared.wording import decimals

AGGREGATE_TITLES = {"iqm": "IQM", "mean": "Mean", "median": "Median"}
AGGREGATE_TITLES |= {"optimality_gap": "Optimality gap"}
MEDIA_TYPES = {
    "md": "text/markdown",
    "tex": "application/x-tex",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "json": "application/json",
}
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}"}  # After a row's end, these would be its options.


class Figure(NamedTuple):
    value: float
    ci95: Sequence[float] | None

    def __str__(self) -> str:
        """To the digits that its interval supports."""
        digits = decimals(self.value, self.ci95, 3)
        value, *ends = (f"{x:z.{digits}f}" for x in (self.value, *(self.ci95 or ())))
        return f"{value} [{ends[0]}, {ends[1]}]" if ends else value


class ResultTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str | Figure | None]]
    text_columns: int = 1


def tables(result: Any) -> list[ResultTable]:
    return [_sweep_table(result)] if result["kind"] == "sweep" else _comparison_tables(result)


def records(result: Any) -> list[dict[str, Any]]:
    """Every figure of the tables at full precision, a row each."""
    return list(_sweep_records(result) if result["kind"] == "sweep" else _records(result))


def export(result: Any, suffix: str) -> bytes:
    """The file for one of `MEDIA_TYPES`."""
    if suffix == "parquet":
        import pyarrow
        import pyarrow.parquet

        table = pyarrow.Table.from_pylist(records(result))
        pyarrow.parquet.write_table(table, file := io.BytesIO())
        return file.getvalue()
    writers: dict[str, Callable[[Any], str]] = {"md": markdown, "tex": latex, "csv": _csv}
    return (writers.get(suffix) or (lambda r: json.dumps(r, indent=2)))(result).encode()


def markdown(result: Any) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~$&#]", r"\\\g<0>", _one_line(text))

    def line(cells: Sequence[Any]) -> str:
        texts = (escaped(c) if isinstance(c, str) else str(c or "-") for c in cells)
        return f"| {' | '.join(texts)} |\n"

    parts = []
    for title, headings, rows, text_columns in tables(result):
        rule = "|---" * text_columns + "|--:" * (len(headings) - text_columns) + "|\n"
        parts.append(f"{escaped(title)}\n\n{line(headings)}{rule}{''.join(map(line, rows))}")
    parts += [f"{escaped(text)}\n" for text in result.get("conclusions", ())]
    return "\n".join(parts + [f"Warning: {escaped(text)}\n" for text in result["warnings"]])


def latex(result: Any) -> str:
    def escaped(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    def cell(content: str | Figure | None) -> str:
        if not isinstance(content, Figure):
            return "--" if content is None else escaped(content)
        value, _, interval = str(content).partition(" ")
        return f"${value}$" + (f" {{\\scriptsize ${interval}$}}" if interval else "")

    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {_one_line(text)}" for text in result.get("conclusions", ())]
    lines += [f"% Warning: {_one_line(text)}" for text in result["warnings"]]
    for title, headings, rows, text_columns in tables(result):
        cells: list[Sequence[str | Figure | None]] = [headings, *rows]
        head, *body = (" & ".join(map(cell, row)) + r" \\" for row in cells)
        columns = "l" * text_columns + "r" * (len(headings) - text_columns)
        lines += ["", r"\begin{table}", r"\centering", rf"\caption{{{escaped(title)}}}"]
        lines += [r"\small", r"\setlength{\tabcolsep}{4pt}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def measure(result: Any) -> str:
    """What a comparison's scores are."""
    return result.get("by") or ("return" if result.get("runs") else "score")


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _comparison_tables(result: Any) -> list[ResultTable]:
    algorithms = result["algorithms"]
    names = [each["algorithm"] for each in algorithms]
    cells = {(a["algorithm"], e["env"]): e for a in algorithms for e in a["envs"]}
    envs = sorted({env for _, env in cells})

    def by_env(title: str, figure: Callable[[Any], Figure | None]) -> ResultTable:
        rows = [
            [env, *(figure(cells[n, env]) if (n, env) in cells else None for n in names)]
            for env in envs
        ]
        return ResultTable(f"Mean {title} over training seeds", ["Environment", *names], rows)

    scale = {"minmax": "Min-max normalised", "atari": "Human-normalised", "none": "Unnormalised"}
    aggregates = ResultTable(
        f"{scale.get(result['normalize'], 'Normalised')} {measure(result)}, "
        "with 95% intervals over training seeds",
        ["Algorithm", *AGGREGATE_TITLES.values()],
        [[a["algorithm"], *(_figure(a, name) for name in AGGREGATE_TITLES)] for a in algorithms],
    )
    found = [aggregates, by_env(measure(result), lambda cell: _figure(cell, "mean_score"))]
    for name in dict.fromkeys(name for cell in cells.values() for name in cell["metrics"]):
        if name != measure(result):
            found.append(by_env(name, lambda cell, name=name: _metric(cell, name)))  # type: ignore[misc]
    chances = {
        (each["algorithm"], each["over"]): Figure(each["probability"], each["ci95"])
        for each in result["improvements"]
    }
    if chances:
        rows = [[name, *(chances.get((name, over)) for over in names)] for name in names]
        title = "Probability of improvement of each row over each column"
        found.append(ResultTable(title, ["Algorithm", *names], rows))
    return found


def _records(result: Any) -> Iterator[dict[str, Any]]:
    def record(
        algorithm: str, statistic: str, figure: Figure | None, **more: Any
    ) -> dict[str, Any]:
        labels = {"algorithm": algorithm, "statistic": statistic}
        return labels | dict.fromkeys(("env", "over", "seeds")) | more | _spread("value", figure)

    for each in result["algorithms"]:
        algorithm = each["algorithm"]
        yield from (record(algorithm, name, _figure(each, name)) for name in AGGREGATE_TITLES)
        for cell in each["envs"]:
            figures = {measure(result): _figure(cell, "mean_score")}
            figures |= {name: _metric(cell, name) for name in cell["metrics"]}
            for name, figure in figures.items():
                yield record(
                    algorithm, f"mean_{name}", figure, env=cell["env"], seeds=cell["seeds"]
                )
    for each in result["improvements"]:
        figure = Figure(each["probability"], each["ci95"])
        yield record(each["algorithm"], "improvement", figure, over=each["over"])
        if more := each.get("more_seeds"):
            yield record(each["algorithm"], "more_seeds", Figure(more, None), over=each["over"])


def _sweep_rows(result: Any) -> Iterator[tuple[Any, str, dict[str, Figure | None]]]:
    """Each point's players, with their names and figures."""
    played = [(point, player) for point in result["points"] for player in point["players"]]
    metrics = dict.fromkeys(name for _, player in played for name in player["metrics"])
    for point, player in played:
        figures = {"mean_return": _figure(player, "mean_return")}
        yield point, player["policy"], figures | {name: _metric(player, name) for name in metrics}


def _sweep_table(result: Any) -> ResultTable:
    rows: list[list[str | Figure | None]] = []
    for point, policy, figures in _sweep_rows(result):
        rows.append([*map(setting_text, point["settings"].values()), policy, *figures.values()])
    headings = [*result["sweep"], "policy", "mean return", *list(figures)[1:]]
    title = f"{result['env']}: means with 95% intervals, on common seeds"
    if limits := stated_limits([each for point in result["points"] for each in point["players"]]):
        title = f"{title}. {' '.join(limits)}"
    return ResultTable(title, headings, rows, len(result["sweep"]) + 1)


def _sweep_records(result: Any) -> Iterator[dict[str, Any]]:
    # A column has one type, so only a key whose values are all numbers keeps them as they are.
    numeric = {k for k, values in result["sweep"].items() if {*map(type, values)} <= {int, float}}
    for point, policy, figures in _sweep_rows(result):
        own = {"policy": policy, "run": point["run"]}
        for name, figure in figures.items():
            own |= _spread(name, figure)
        yield {
            f"env_args.{key}" if key in own else key: value
            if key in numeric
            else setting_text(value)
            for key, value in point["settings"].items()
        } | own


def _csv(result: Any) -> str:
    rows, text = records(result), io.StringIO()
    for cells in (rows[0], *(row.values() for row in rows)):
        csv.writer(text).writerow(as_text(c) if isinstance(c, str) else c for c in cells)
    return text.getvalue()


def _figure(fields: Any, name: str) -> Figure | None:
    return None if fields[name] is None else Figure(fields[name], fields[f"{name}_ci95"])


def _metric(fields: Any, name: str) -> Figure | None:
    return (grade := fields["metrics"].get(name)) and Figure(grade["mean"], grade["ci95"])


def _spread(name: str, figure: Figure | None) -> dict[str, Any]:
    low, high = (figure and figure.ci95) or (None, None)
    return {name: figure and figure.value, f"{name}_low": low, f"{name}_high": high}


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", text)
