"""Rankings, leagues and duels, as the client returns them."""

import os
from typing import TYPE_CHECKING, Any

from scrimmage.client.downloads import write_file
from scrimmage.client.rating_plots import Mark, draw
from scrimmage.client.results import Reported, Rows
from scrimmage.shared.comparisons.tables import table_file
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.ratings import DuelDocument, LeagueDocument, RankingDocument
from scrimmage.shared.reports.duels import lead_field
from scrimmage.shared.reports.figures import metric_names
from scrimmage.shared.reports.rankings import places, rating

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Ranking(Reported, RankingDocument, LeagueDocument):
    """A ranking, or a league. `players` are best first."""

    @property
    def measure(self) -> str:
        """The players' field that they are ordered by: `elo` or, with one side, `mean_return`."""
        return "mean_return" if any("mean_return" in p for p in self["players"]) else "elo"

    def to_pandas(self) -> "DataFrame":
        """A row for each player. An open end of an interval is NaN."""
        return self._rows().to_pandas()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_file(path, table_file(self._rows(), "csv"))

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Rating against training step, with a curve for each run; without steps, a bar each."""
        name = "elo" if self.measure == "elo" else self.get("by") or self.measure
        marks = []
        for player in self["players"]:
            rated = rating(self, player)
            if rated and rated.value is not None:
                low, high = rated.ci95 or (None, None)
                best = player.tied_for_best
                marks.append(Mark(_label(player), rated.value, low, high, player.step, best))
        return draw(axes, marks, name, self["env"])

    def _rows(self) -> Rows:
        rows = Rows()
        name = self.measure
        metrics = metric_names(self["players"])
        for place, player in places(self["players"]):
            low, high = _ends(player, name)
            row = {"rank": place, "policy": player.policy, "step": player.step}
            row |= {name: player[name], f"{name}_low": low, f"{name}_high": high}
            left_out = (f"{name}_ci95", "finals", "metrics", "tasks")
            row |= {k: v for k, v in player.items() if k not in left_out}
            for metric in metrics:
                grade = player.metrics.get(metric, {})
                figures = (grade.get("mean"), *(grade.get("ci95") or (None, None)))
                title = f"info.{metric}" if metric in row else metric
                row |= zip((title, f"{title}_low", f"{title}_high"), figures, strict=True)
            rows.append(row)
        return rows


class Duel(Reported, DuelDocument):
    def to_pandas(self) -> "DataFrame":
        """One row."""
        names = dict(zip(("new", "old"), (p.policy for p in self["players"]), strict=False))
        return Rows([names | {k: v for k, v in self.items() if k != "players"}]).to_pandas()

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """The new policy's lead, with its interval."""
        name = lead_field(self)
        new, old = (player.policy for player in self["players"])
        title = f"Against {old}: {self['verdict'] or self['status']}"
        axes = draw(axes, [Mark(new, self[name], *_ends(self, name))], name, title)
        axes.axvline(0, color="gray", linewidth=1)
        return axes


def _label(player: Any) -> str:
    """A player's name in a plot, with its side, so that each side has a curve of its own."""
    return f"{player.side}: {player.policy}" if player.get("side") else player.policy


def _ends(document: Document, measure: str) -> tuple[Any, Any]:
    low, high = document[f"{measure}_ci95"] or (None, None)
    return low, high
