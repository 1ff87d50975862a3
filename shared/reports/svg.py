"""Draws charts as SVG. A plain install has no matplotlib, and must still write whole reports."""

import math
from collections.abc import Callable, Iterable, Iterator

from scrimmage.shared.reports.charts import Chart, IntervalChart, LineChart

Escape = Callable[[str], str]
WIDTH = 760
_ROW_HEIGHT = 24
_PLOT_HEIGHT = 240
_LEFT = 70
_RIGHT = WIDTH - 45
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


class Scale:
    """Maps values to pixels, between round ticks that enclose them."""

    def __init__(self, values: Iterable[float | None], start: float, end: float) -> None:
        known = [value for value in values if value is not None]
        low = min(known)
        high = max(known)
        if high - low <= 1e-9 * abs(high):
            margin = abs(high) / 10 or 1
            low -= margin
            high += margin
        unit = 10 ** math.floor(math.log10((high - low) / 6))
        step = next(unit * each for each in (1, 2, 5, 10, 20) if (high - low) / unit / each <= 6)
        self.ticks = [step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)]
        self._start = start
        self._end = end

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._start + share * (self._end - self._start), 1)


def figure(chart: Chart, text: Escape) -> str:
    """An HTML figure. `text` makes users' text safe to show."""
    drawing = _intervals(chart, text) if isinstance(chart, IntervalChart) else _lines(chart, text)
    return f"<figure><figcaption>{text(chart.title)}</figcaption>{drawing}</figure>"


def _intervals(chart: IntervalChart, text: Escape) -> str:
    """An interval with an open end is dashed, and reaches the edge."""
    values = [value for row in chart.rows for value in (row.value, *(row.ci95 or ()))]
    label_width = min(7 * max(len(row.label) for row in chart.rows), 300) + 30
    x = Scale([*values, chart.reference], label_width, _RIGHT)
    bottom = _ROW_HEIGHT * len(chart.rows) + 6
    shapes = [*_x_axis(x, bottom)]
    if chart.reference is not None:
        shapes.append(f'<path d="M{x(chart.reference)} 0V{bottom}" stroke="#333"/>')
    for index, row in enumerate(chart.rows):
        y = _ROW_HEIGHT * (index + 0.6)
        low, high = row.ci95 or (row.value, row.value)
        dashes = ' stroke-dasharray="4"' if low is None or high is None else ""
        start = label_width if low is None else x(low)
        end = _RIGHT if high is None else x(high)
        # The label is HTML, so that the browser shortens a long one.
        box = f'y="{y - 9:.1f}" width="{label_width - 10}" height="18"'
        shapes += [
            f"<foreignObject {box}><div><bdi>{text(row.label)}</bdi></div></foreignObject>",
            f'<path d="M{start} {y:.1f}H{end}" stroke="{_COLORS[0]}" stroke-width="2"{dashes}/>',
            f'<circle cx="{x(row.value)}" cy="{y:.1f}" r="4" fill="{_COLORS[0]}"/>',
        ]
    return _svg(shapes, bottom + 22)


def _lines(chart: LineChart, text: Escape) -> str:
    everyone = [point for points in chart.series.values() for point in points]
    x = Scale((point.x for point in everyone), _LEFT, _RIGHT)
    y = Scale((v for point in everyone for v in (point.y, *(point.ci95 or ()))), _PLOT_HEIGHT, 10)
    shapes = [*_x_axis(x, _PLOT_HEIGHT), _label(WIDTH / 2, _PLOT_HEIGHT + 36, chart.x_label)]
    for tick in y.ticks:
        shapes.append(f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#e4e4e4"/>')
        shapes.append(_label(_LEFT - 8, y(tick) + 4, _tick_text(tick), "end"))
    legend = []
    for index, (name, points) in enumerate(chart.series.items()):
        color = _COLORS[index % len(_COLORS)]
        is_dashed = index >= len(_COLORS)
        lows = []
        highs = []
        for point in points:
            low, high = point.ci95 or (None, None)
            lows.append(f"{x(point.x)},{y(point.y if low is None else low)}")
            highs.append(f"{x(point.x)},{y(point.y if high is None else high)}")
        band = " ".join([*lows, *reversed(highs)])
        line = " ".join(f"{x(point.x)},{y(point.y)}" for point in points)
        dashes = ' stroke-dasharray="5"' if is_dashed else ""
        shapes += [
            f'<g fill="{color}" stroke="{color}"><polygon points="{band}" opacity="0.18"/>',
            f'<polyline points="{line}" fill="none" stroke-width="1.5"{dashes}/>',
            *(f'<circle cx="{x(p.x)}" cy="{y(p.y)}" r="2"/>' for p in points if chart.has_dots),
            "</g>",
        ]
        swatch = f"border-top:3px {'dashed' if is_dashed else 'solid'} {color}"
        legend.append(f'<span><i style="{swatch}"></i>{text(name)}</span>')
    return f'{_svg(shapes, _PLOT_HEIGHT + 44)}<p class="legend">{" ".join(legend)}</p>'


def _x_axis(x: Scale, bottom: float) -> Iterator[str]:
    for tick in x.ticks:
        yield f'<path d="M{x(tick)} 0V{bottom}" stroke="#e4e4e4"/>'
        yield _label(x(tick), bottom + 16, _tick_text(tick))


def _tick_text(tick: float) -> str:
    return f"{tick:z,.10g}"


def _label(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'


def _svg(shapes: list[str], height: float) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img">{"".join(shapes)}</svg>'
