"""Runs and lists as the client returns them: the API's documents, with tables and plots."""

import io
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.client.downloads import IMAGE_SUFFIXES, REPORT_SUFFIXES, TABLE_SUFFIXES, write_file
from scrimmage.shared.comparisons.tables import export, table_file
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.sessions import SessionDocument
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.runs import PopulationDocument, RunDocument
from scrimmage.shared.reports import markup
from scrimmage.shared.reports.kinds import report_of
from scrimmage.shared.reports.plain_text import write_report
from scrimmage.shared.reports.plotting import literal, plotting
from scrimmage.shared.reports.provenance import Provenance

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MOST_ROWS_SHOWN = 60


class Rows(list[Any]):
    def to_pandas(self) -> "DataFrame":
        return plotting("pandas").DataFrame([_with_metric_columns(row) for row in self])


class Reported(Document):
    """A result that shows itself as its report. Its fields are read by key or by attribute."""

    @cached_property
    def provenance(self) -> Provenance:
        """The call and the files that its HTML report gives, for repeating it. It is no field."""
        return Provenance()

    def to_markdown(self) -> str:
        return markup.markdown(report_of(self))

    def to_latex(self) -> str:
        return markup.latex(report_of(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a report to send (.html), its tables (.md, .tex), or the whole result (.json).

        Its table of figures may also be .csv or .parquet, and its plot .png, .svg or .pdf.
        """
        suffix = Path(path).suffix.lower()
        known = [*REPORT_SUFFIXES]
        known += TABLE_SUFFIXES if hasattr(self, "_rows") else ()
        known += IMAGE_SUFFIXES if hasattr(self, "plot") else ()
        if suffix not in known:
            raise ScrimmageError("bad_option", f"{path} must end in one of {', '.join(known)}.")
        if suffix == ".html":
            from scrimmage.shared.reports.standalone import standalone_html

            data = standalone_html(self, self.provenance).encode()
        elif suffix in TABLE_SUFFIXES:
            data = table_file(self._rows(), suffix[1:])
        elif suffix in IMAGE_SUFFIXES:
            from scrimmage.shared.comparisons.plots import image

            data = image(self._figure(), suffix[1:])
        else:
            data = export(self, suffix[1:])
        write_file(path, data)

    def _figure(self) -> "Figure":
        figure = self.plot().figure
        plotting("matplotlib.pyplot").close(figure)
        return figure

    def __repr__(self) -> str:
        text = io.StringIO()
        write_report(report_of(self).shortened(_MOST_ROWS_SHOWN), text)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        return markup.html(report_of(self).shortened(_MOST_ROWS_SHOWN))


class Graded(Document):
    """A result that has a grade for each player."""

    def to_pandas(self) -> "DataFrame":
        """A row for each player. `client.episodes(run).to_pandas()` has one for each episode."""
        return Rows(self["players"]).to_pandas().drop(columns="return_histogram", errors="ignore")

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Each player's returns, with the mean and its interval. A suite shows each task's mean."""
        axes = axes or plotting("matplotlib.pyplot").subplots(layout="constrained")[1]
        if any(player.get("tasks") for player in self["players"]):
            return _plot_tasks(axes, self)
        shown = [player for player in self["players"] if player.get("return_histogram")]
        drawn = []
        for index, player in enumerate(shown):
            bins = player.return_histogram
            color = f"C{index}"
            drawn.append(axes.stairs(bins.counts, bins.edges, fill=True, alpha=0.4, color=color))
            axes.axvline(player.mean_return, color=color)
            if player.mean_return_ci95:
                axes.axvspan(*player.mean_return_ci95, color=color, alpha=0.25, linewidth=0)
        axes.legend(drawn, [literal(player.policy) for player in shown])
        axes.set(xlabel="return", ylabel="episodes", title=literal(self["env"]))
        return axes


class Run(Reported, Graded, RunDocument):
    pass


class PopulationResult(Reported, PopulationDocument):
    pass


class SessionResult(Graded, SessionDocument):
    pass


class RunFailed(ScrimmageError):
    """A run that was admitted failed as it was played. `run` has what it had committed."""

    def __init__(self, run: Document) -> None:
        super().__init__(run.error.code, run.error.message, 500, run.error.get("option"))
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return RunFailed, (self.run,)


def _plot_tasks(axes: "Axes", run: Graded) -> "Axes":
    players = run["players"]
    drawn = []
    for index, player in enumerate(players):
        shift = 0.6 * ((index + 0.5) / len(players) - 0.5)
        color = f"C{index}"
        means = [task.mean_return for task in player.tasks]
        drawn += axes.plot(means, [row + shift for row in range(len(means))], "o", color=color)
        for row, task in enumerate(player.tasks):
            if task.mean_return_ci95:
                axes.hlines(row + shift, *task.mean_return_ci95, color=color)
    names = [literal(task.task) for task in players[0].tasks]
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.legend(drawn, [literal(player.policy) for player in players])
    axes.set(xlabel="mean return", title=literal(run["env"]))
    return axes


def _with_metric_columns(row: Any) -> dict[str, Any]:
    """A grade becomes a mean and an interval. An episode of several players keeps a list."""
    columns = dict(row)
    for name, value in columns.pop("metrics", {}).items():
        name = f"info.{name}" if name in row else name
        if isinstance(value, dict):
            columns |= {name: value["mean"], f"{name}_ci95": value["ci95"]}
        else:
            columns[name] = value[0] if isinstance(value, list) and len(value) == 1 else value
    return columns
