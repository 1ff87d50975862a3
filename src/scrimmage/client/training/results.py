"""What a training returns."""

from typing import TYPE_CHECKING

from scrimmage.client.results import Reported, Rows, literal, plotting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Training(Reported):
    def to_pandas(self) -> "DataFrame":
        """The learning curve, a row for each generation."""
        return self._rows().to_pandas()

    def _rows(self) -> Rows:
        return Rows(self["curve"])

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """The learning curve."""
        axes = axes or plotting("matplotlib.pyplot").subplots(layout="constrained")[1]
        episodes = [row.episodes for row in self["curve"]]
        for name, label, style in [
            ("mean_return", "mean of all tried", "C7.-"),
            ("best_return", "the generation's best", "C0.-"),
            ("confirmed_return", "on fresh seeds", "C1o"),
        ]:
            axes.plot(episodes, [row[name] for row in self["curve"]], style, label=label)
        if self["target"] is not None:
            axes.axhline(self["target"], color="C2", linestyle="--", label="target")
        axes.legend(fontsize="small")
        axes.spines[["top", "right"]].set_visible(False)
        title = f"{self['method']} on {literal(self['env'])}"
        axes.set(xlabel="episodes played", ylabel="mean return", title=title)
        return axes
