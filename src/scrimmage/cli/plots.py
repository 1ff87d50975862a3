"""A result's plot, as a file."""

from pathlib import Path
from typing import Any

from scrimmage.cli.options import check_output


def check_plot(path: Path | None) -> None:
    """Refuse, before any work is done, a plot that could not be made after it."""
    check_output(path, ".png", ".svg", ".pdf")
    if path:
        from scrimmage.shared.reports.plotting import plotting

        plotting("matplotlib")


def save_plot(result: Any, path: Path) -> None:
    import matplotlib.pyplot as plt

    from scrimmage.client.downloads import replacing

    plt.switch_backend("agg")
    figure = result.plot().figure
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
    plt.close(figure)
