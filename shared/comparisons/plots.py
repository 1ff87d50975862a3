"""A comparison's or a sweep's figures, at the width of a paper's page.

They are drawn without pyplot, whose global state a server's threads cannot share.
"""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.comparisons import AGGREGATE_TITLES, measure, setting_text
from scrimmage.shared.reports.plotting import literal, plotting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase

IMAGE_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf"}
WIDTH = 7.0
CURVES_PER_ROW = 4
# Okabe and Ito's colours, which colour-blind readers can tell apart. Styles do so in print.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_STYLES = ("-", "--", "-.", ":")


def draw(
    result: Any, panel: str | None = None, new: Callable[..., "Figure"] | None = None
) -> "Figure":
    """`intervals`, `profiles` or `curves`, or by default all that it has. `new` makes a figure."""
    parts = _sweep_parts(result) if result["kind"] == "sweep" else _comparison_parts(result, panel)
    heights = [height for height, _ in parts]
    new = new or plotting("matplotlib.figure").Figure
    figure = new(figsize=(WIDTH, sum(heights)), layout="constrained")
    rows = figure.subfigures(len(parts), squeeze=False, height_ratios=heights)[:, 0]
    for row, (_, paint) in zip(rows, parts, strict=True):
        paint(row, result)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_fontsize(9)
    return figure


def image(figure: "Figure", suffix: str) -> bytes:
    """The file for one of `IMAGE_TYPES`. Many venues refuse matplotlib's default Type 3 fonts."""
    plotting("matplotlib").rcParams["pdf.fonttype"] = 42
    file = io.BytesIO()
    figure.savefig(file, format=suffix, dpi=200)
    return file.getvalue()


Part = tuple[float, Callable[["FigureBase", Any], None]]
"""A row of the figure: its height in inches, and what paints it."""


def _comparison_parts(result: Any, panel: str | None) -> list[Part]:
    algorithms = result["algorithms"]
    parts = dict[str, Part]()
    if result["envs"]:
        parts["intervals"] = 0.85 + 0.27 * len(algorithms), _paint_intervals
        parts["profiles"] = 2.4, _paint_profiles
    if count := len(_curves(result)):
        parts["curves"] = 0.3 + 1.9 * math.ceil(count / CURVES_PER_ROW), _paint_curves
    if panel not in (None, *parts) or not parts:
        known = ", ".join(parts) or "none"
        message = f"This comparison has no {panel or 'figure'} to plot. It has: {known}."
        raise ScrimmageError("nothing_to_plot", message, 409)
    return [parts[panel]] if panel else list(parts.values())


def _paint_intervals(figure: "FigureBase", result: Any) -> None:
    algorithms = result["algorithms"]
    names = [name for name in AGGREGATE_TITLES if algorithms[0][name] is not None]
    panels = figure.subplots(1, len(names), sharey=True)
    for axes, name in zip(panels, names, strict=True):
        _bars(
            axes,
            [(each[name], each[f"{name}_ci95"]) for each in algorithms],
            range(len(algorithms)),
        )
        axes.set_title(AGGREGATE_TITLES[name])
    panels[0].set_yticks(range(len(algorithms)), [literal(a["algorithm"]) for a in algorithms])
    figure.supxlabel(f"{_scaled(result)}, with 95% intervals over training seeds", fontsize=9)


def _paint_profiles(figure: "FigureBase", result: Any) -> None:
    names = [each["algorithm"] for each in result["algorithms"]]
    # The best algorithm against each other one: all pairs would not fit.
    chances = [each for each in result["improvements"] if each["algorithm"] == names[0]]
    axes, *beside = figure.subplots(
        1, 1 + bool(chances), squeeze=False, width_ratios=[3, 2][: 1 + bool(chances)]
    )[0]
    lines = [_band(axes, a["profile"], i) for i, a in enumerate(result["algorithms"])]
    axes.set(xlabel=f"{_scaled(result)} τ", ylabel="Share of runs above τ", ylim=(-0.02, 1.02))
    axes.set_title("Performance profiles")
    axes.legend(lines, map(literal, names), fontsize=8, frameon=False)
    for axes in beside:
        _bars(axes, [(each["probability"], each["ci95"]) for each in chances], range(1, len(names)))
        axes.set_yticks(range(len(chances)), [literal(each["over"]) for each in chances])
        axes.axvline(0.5, color="gray", linewidth=0.8, linestyle=":")
        axes.set(xlim=(0, 1), title="Probability of improvement")
        axes.set_xlabel(f"P({literal(names[0])} > each)")


def _curves(result: Any) -> dict[str | None, dict[int, Any]]:
    """By environment, with None for the aggregate, and by algorithm."""
    found: dict[str | None, dict[int, Any]] = defaultdict(dict)
    for index, each in enumerate(result["algorithms"]):
        if each.get("curve") and len(result["envs"]) > 1:
            found[None][index] = each["curve"]
        for env, curve in each.get("env_curves", {}).items():
            found[env][index] = curve
    return found


def _paint_curves(figure: "FigureBase", result: Any) -> None:
    curves = _curves(result)
    lines = {}
    columns = min(len(curves), CURVES_PER_ROW)
    for place, (env, by_algorithm) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(math.ceil(len(curves) / columns), columns, place)
        for index, curve in by_algorithm.items():
            lines[literal(result["algorithms"][index]["algorithm"])] = _band(axes, curve, index)
        axes.xaxis.set_major_formatter(plotting("matplotlib.ticker").EngFormatter(sep=""))
        axes.locator_params(nbins=4)
        axes.set_title("All environments" if env is None else literal(env))
        axes.set_ylabel("IQM" if env is None else f"Mean {literal(measure(result))}")
        axes.set_xlabel("Training step")
    options: dict[str, Any] = {"loc": "outside upper center", "ncols": min(len(lines), 6)}
    figure.legend(list(lines.values()), list(lines), fontsize=8, frameon=False, **options)


def _sweep_parts(result: Any) -> list[Part]:
    return [(3.6, _paint_sweep)]


def _paint_sweep(figure: "FigureBase", result: Any) -> None:
    """Along the key with the most values, with a line for each player and setting of the others."""
    key = max(result["sweep"], key=lambda name: len(result["sweep"][name]))
    values = result["sweep"][key]
    axes = figure.subplots()
    numeric = {*map(type, values)} <= {int, float}
    lines = defaultdict(list)
    for point in result["points"]:
        value = point["settings"][key]
        others = [f"{k}={setting_text(v)}" for k, v in point["settings"].items() if k != key]
        for place, player in enumerate(point["players"]):
            label = ", ".join(
                [player["policy"]] * (len(point["players"]) > 1 or not others) + others
            )
            x = value if numeric else values.index(value)
            lines[label, place].append((x, player["mean_return"], player["mean_return_ci95"]))
    drawn = []
    for index, points in enumerate(lines.values()):
        x, y, intervals = zip(*sorted(points, key=lambda point: point[0]), strict=True)
        shift = 0 if numeric else 0.4 * ((index + 0.5) / len(lines) - 0.5)
        errors = np.abs(_ends(y, intervals) - y)
        style: dict[str, Any] = _style(index) | ({} if numeric else {"linestyle": "none"})
        drawn.append(
            axes.errorbar(np.add(x, shift), y, errors, marker="o", markersize=4, capsize=2, **style)
        )
    if not numeric:
        axes.set_xticks(range(len(values)), [literal(setting_text(value)) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif min(values) > 0 and max(values) >= 100 * min(values):
        axes.set_xscale("log")
    axes.legend(drawn, [literal(label) for label, _ in lines], fontsize=8, frameon=False)
    axes.set(
        xlabel=literal(key), ylabel="Mean return, with 95% interval", title=literal(result["env"])
    )


def _bars(axes: "Axes", estimates: Sequence[tuple[float, Any]], algorithms: Sequence[int]) -> None:
    for place, ((value, interval), index) in enumerate(zip(estimates, algorithms, strict=True)):
        if interval:
            axes.barh(
                place,
                interval[1] - interval[0],
                0.6,
                interval[0],
                color=_style(index)["color"],
                alpha=0.7,
            )
        axes.vlines(value, place - 0.3, place + 0.3, color="black", linewidth=1.2)
    axes.use_sticky_edges = False
    axes.set_ylim(len(estimates) - 0.4, -0.6)
    axes.locator_params("x", nbins=4)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", alpha=0.25)
    axes.set_axisbelow(True)


def _band(axes: "Axes", curve: Any, index: int) -> Any:
    style = _style(index)
    ends = _ends(curve["y"], curve["ci95"])
    axes.fill_between(curve["x"], *ends, color=style["color"], alpha=0.15, linewidth=0)
    return axes.plot(curve["x"], curve["y"], linewidth=1.4, **style)[0]


def _ends(values: Sequence[float], intervals: Sequence[Any]) -> Any:
    """`[2, points]`. A point with no interval is its own ends."""
    return np.array([ends or (y, y) for y, ends in zip(values, intervals, strict=True)]).T


def _style(index: int) -> dict[str, Any]:
    return {"color": _COLORS[index % len(_COLORS)], "linestyle": _STYLES[index % len(_STYLES)]}


def _scaled(result: Any) -> str:
    name = literal(measure(result))
    return name.capitalize() if result["normalize"] == "none" else f"Normalised {name}"
