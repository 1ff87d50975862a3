"""Drawing ratings with their intervals."""

import os
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from scrimmage.shared.reports.plotting import literal, plotting
from scrimmage.shared.run_folders.steps import name_of_run
from scrimmage.shared.wording import common_folder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 40
_LEGEND_ROWS = 25
_TIED = "C1"
_STYLES = ("-", "--", ":", "-.")
_CURVES = [f"C{index}" for index in range(10) if f"C{index}" != _TIED]


class Mark(NamedTuple):
    name: str
    value: float
    low: float | None
    """None where the interval has no such end."""
    high: float | None
    step: int | None = None
    tied_for_best: bool = False

    @property
    def ends(self) -> list[float]:
        """An open end is drawn at the estimate."""
        return [self.value if end is None else end for end in (self.low, self.high)]

    def marker(self, arrows: str) -> str:
        """An arrow, from the pair `arrows`, where only one end of the interval is known."""
        no_low = self.low is None
        no_high = self.high is None
        return "o" if no_low == no_high else arrows[no_high]


def draw(
    axes: "Axes | None", marks: list[Mark], measure: str, title: str, intervals: bool = True
) -> "Axes":
    """Against training step or, where steps are not known, a bar for each of `marks`."""
    folder = common_folder([mark.name for mark in marks])
    marks = [mark._replace(name=mark.name.removeprefix(folder)) for mark in marks]
    by_step = len({mark.step for mark in marks} - {None}) > 1
    height = 4.8 if by_step else 1.5 + 0.25 * min(len(marks), _MOST_BARS)
    options = {"layout": "constrained", "figsize": (8, height)}
    axes = axes or plotting("matplotlib.pyplot").subplots(**options)[1]
    label = "Elo" if measure == "elo" else literal(measure).replace("_", " ")
    label += ", with 95% interval" if intervals else ""
    (_draw_steps if by_step else _draw_bars)(axes, marks, label)
    if any(mark.tied_for_best for mark in marks):
        axes.plot([], [], "o", color=_TIED, label="tied for best")
    if (entries := len(axes.get_legend_handles_labels()[0])) > len(_CURVES):
        columns = 1 + entries // _LEGEND_ROWS
        axes.legend(fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
    elif entries:
        axes.legend(fontsize="small", loc="best" if by_step else "lower right")
    axes.set_title(literal(title))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _draw_steps(axes: "Axes", marks: list[Mark], label: str) -> None:
    curves = training_runs([mark for mark in marks if mark.step is not None])
    for index, (name, curve) in enumerate(curves.items()):
        color = _CURVES[index % len(_CURVES)]
        steps = [mark.step or 0 for mark in curve]
        lows, highs = zip(*(mark.ends for mark in curve), strict=True)
        if len(curve) == 1:
            axes.vlines(steps, lows, highs, color=color, alpha=0.4)
        axes.fill_between(steps, lows, highs, color=color, alpha=0.2, linewidth=0)
        # matplotlib leaves a label that begins with an underscore out of the legend.
        named = f" {literal(name)}" if len(curves) > 1 else None
        values = [mark.value for mark in curve]
        style = _STYLES[index // len(_CURVES) % len(_STYLES)]
        axes.plot(steps, values, linewidth=1, label=named, color=color, linestyle=style)
        for step, mark in zip(steps, curve, strict=True):
            dot, size = (_TIED, 6) if mark.tied_for_best else (color, 3)
            axes.plot(step, mark.value, mark.marker("v^"), color=dot, markersize=size)
    for mark in [mark for mark in marks if mark.step is None][:_MOST_BARS]:
        color = _TIED if mark.tied_for_best else "gray"
        margin = axes.get_yaxis_transform()
        axes.axhline(mark.value, color=color, linestyle=":", linewidth=1)
        axes.text(1.01, mark.value, literal(mark.name), transform=margin, va="center", color=color)
    axes.xaxis.set_major_formatter(plotting("matplotlib.ticker").EngFormatter(sep=""))
    axes.set(xlabel="training step", ylabel=label)


def training_runs(marks: list[Mark]) -> dict[str, list[Mark]]:
    """Each training run's marks, by step. A run's names differ only in their steps."""
    marks = sorted(marks, key=lambda mark: mark.step or 0)
    folders = defaultdict(list)
    series = defaultdict(list)
    for mark in marks:
        series[name_of_run(mark.name, mark.step)].append(mark)
    for pattern in series:
        folders[pattern.partition("*")[0].rpartition(os.sep)[0]].append(pattern)
    runs: dict[str, list[Mark]] = {}
    for folder, patterns in sorted(folders.items()):
        # A lone file, such as `best_model.zip`, belongs to its folder's run, unless the folder has
        # several runs or two files at one step.
        steps = [mark.step for pattern in patterns for mark in series[pattern]]
        if sum(len(series[pattern]) > 1 for pattern in patterns) > 1 or len({*steps}) < len(steps):
            runs |= {
                p if len(series[p]) > 1 else series[p][0].name: series[p] for p in sorted(patterns)
            }
        else:
            runs[folder] = sorted(
                (m for p in patterns for m in series[p]), key=lambda m: m.step or 0
            )
    return runs


def _draw_bars(axes: "Axes", marks: list[Mark], label: str) -> None:
    shown = marks[:_MOST_BARS]
    for place, mark in enumerate(shown):
        color = _TIED if mark.tied_for_best else _CURVES[0]
        axes.plot(mark.ends, [place, place], color=color)
        axes.plot(mark.value, place, mark.marker("<>"), color=color)
    axes.set_yticks(range(len(shown)), [literal(mark.name) for mark in shown])
    axes.set_ylim(len(shown), -1)
    cut = f" (the best {len(shown)} of {len(marks):,})" if len(shown) < len(marks) else ""
    axes.set_xlabel(label + cut)
