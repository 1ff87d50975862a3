"""Rankings, leagues and duels, as the client returns them."""

import csv
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.client.results import Document, Rows, literal, plotting
from scrimmage.shared.errors import ScrimmageError
from scrimmage.shared.spreadsheets import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_MOST_BARS = 40
_TIED, _OTHERS = "C1", "C0"


class Ranking(Document):
    """A ranking, or a league. `players` are best first."""

    @property
    def measure(self) -> str:
        """The players' field that they are ordered by: `elo` or, with one side, `mean_return`."""
        return "mean_return" if any("mean_return" in p for p in self["players"]) else "elo"

    def to_pandas(self) -> "DataFrame":
        """A row for each player. An open end of an interval is NaN."""
        return self._rows().to_pandas()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        rows = [row | {"policy": as_text(row["policy"])} for row in self._rows()]
        try:
            with Path(path).expanduser().open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, list(rows[0]) if rows else ["rank", "policy"])
                writer.writeheader()
                writer.writerows(rows)
        except OSError as error:
            message = f"Cannot write {path}: {error.strerror}."
            raise ScrimmageError("unwritable_file", message) from None

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Rating against training step or, where steps are not known, a bar for each player."""
        rows = [row for row in self._rows() if row["games"]]
        by_step = len({row["step"] for row in rows} - {None}) > 1
        height = 4.8 if by_step else 1.5 + 0.25 * min(len(rows), _MOST_BARS)
        options = {"layout": "constrained", "figsize": (8, height)}
        axes = axes or plotting("matplotlib.pyplot").subplots(**options)[1]
        (_plot_steps if by_step else _plot_bars)(axes, rows, self.measure)
        axes.set_title(literal(self["env"]))
        axes.spines[["top", "right"]].set_visible(False)
        return axes

    def _rows(self) -> Rows:
        rows, name = Rows(), self.measure
        for place, player in enumerate(self["players"], 1):
            low, high = player[f"{name}_ci95"] or (None, None)
            row = {"rank": place, "policy": player.policy, "step": player.step}
            row |= {name: player[name], f"{name}_low": low, f"{name}_high": high}
            rows.append(
                row | {k: v for k, v in player.items() if k not in (f"{name}_ci95", "finals")}
            )
        return rows


class Duel(Document):
    def to_pandas(self) -> "DataFrame":
        """One row."""
        names = dict(zip(("new", "old"), (p.policy for p in self["players"]), strict=False))
        return Rows([names | {k: v for k, v in self.items() if k != "players"}]).to_pandas()

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """The new policy's lead, with its interval."""
        axes = (
            axes or plotting("matplotlib.pyplot").subplots(layout="constrained", figsize=(7, 2))[1]
        )
        name = "elo" if "elo" in self else "return_difference"
        low, high = self[f"{name}_ci95"] or (None, None)
        row = {name: self[name], f"{name}_low": low, f"{name}_high": high}
        _plot_bars(
            axes, [row | {"policy": self["players"][0].policy, "tied_for_best": False}], name
        )
        axes.axvline(0, color="gray", linewidth=1)
        axes.set_title(literal(f"Against {self['players'][1].policy}: {self['verdict']}"))
        return axes


def _label(measure: str) -> str:
    return f"{'Elo' if measure == 'elo' else measure.replace('_', ' ')}, with 95% interval"


def _ends(row: dict[str, Any], measure: str) -> list[float]:
    """An open end is drawn at the estimate."""
    ends = row[f"{measure}_low"], row[f"{measure}_high"]
    return [row[measure] if end is None else end for end in ends]


def _marker(row: dict[str, Any], measure: str, arrows: str) -> str:
    """An arrow, from the pair `arrows`, where only one end of the interval is known."""
    no_low, no_high = row[f"{measure}_low"] is None, row[f"{measure}_high"] is None
    return "o" if no_low == no_high else arrows[no_high]


def _plot_steps(axes: "Axes", rows: list[dict[str, Any]], measure: str) -> None:
    curve = sorted((row for row in rows if row["step"] is not None), key=lambda row: row["step"])
    steps = [row["step"] for row in curve]
    lows, highs = zip(*(_ends(row, measure) for row in curve), strict=True)
    axes.fill_between(steps, lows, highs, color=_OTHERS, alpha=0.2, linewidth=0)
    axes.plot(steps, [row[measure] for row in curve], color=_OTHERS, linewidth=1)
    for row in curve:
        color, size = (_TIED, 6) if row["tied_for_best"] else (_OTHERS, 3)
        (dot,) = axes.plot(row["step"], row[measure], _marker(row, measure, "v^"), c=color, ms=size)
        if row["tied_for_best"]:
            axes.legend([dot], ["tied for best"], frameon=False, loc="lower right")
    for row in [row for row in rows if row["step"] is None][:_MOST_BARS]:
        axes.axhline(row[measure], color="gray", linestyle=":", linewidth=1)
        place = axes.get_yaxis_transform()
        axes.text(
            0.01, row[measure], literal(row["policy"]), transform=place, va="bottom", c="gray"
        )
    axes.set(xlabel="training step", ylabel=_label(measure))


def _plot_bars(axes: "Axes", rows: list[dict[str, Any]], measure: str) -> None:
    rows = rows[:_MOST_BARS]
    for place, row in enumerate(rows):
        color = _TIED if row["tied_for_best"] else _OTHERS
        axes.plot(_ends(row, measure), [-place, -place], color=color)
        axes.plot(row[measure], -place, _marker(row, measure, "<>"), color=color)
    axes.set_yticks([-place for place in range(len(rows))], [literal(r["policy"]) for r in rows])
    axes.set_xlabel(_label(measure))
