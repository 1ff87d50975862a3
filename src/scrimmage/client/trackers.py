"""Logs each checkpoint's score or rating at its training step, to TensorBoard and to wandb."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from scrimmage.client.rating_plots import Mark, training_runs
from scrimmage.client.wandb_run import WandbRun
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.plotting import optional

Point = tuple[str, int, dict[str, float]]
"""A training run's name, a step, and the figures by name."""


class Tracker:
    """`log` takes rankings and comparisons, and writes each checkpoint that it has not seen.

    A rating moves as later checkpoints join. What is logged is the rating on arrival.
    """

    def __init__(
        self, tensorboard: str | os.PathLike[str] | None = None, wandb: str | None = None
    ) -> None:
        self._folder = None if tensorboard is None else Path(tensorboard).expanduser()
        self._writers: dict[str, Any] = {}
        self._logged: set[tuple[str, int]] = set()
        self._wandb = None
        if self._folder:
            optional("tensorboard", "track")
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"Cannot write to {self._folder}: {error.strerror}."
                raise ScrimmageError("unwritable_file", message) from None
        if wandb:
            self._wandb = WandbRun(wandb)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def log(self, result: Any) -> list[str]:
        """Returns the names of the checkpoints that have no training step, and so are left out."""
        if not (self._folder or self._wandb):
            return []
        is_comparison = "algorithms" in result
        points = _comparison_points(result) if is_comparison else _ranking_points(result)
        for run, step, figures in sorted(points, key=lambda point: point[:2]):
            if (run, step) not in self._logged:
                self._logged.add((run, step))
                self._write(run, step, figures)
        for writer in self._writers.values():
            writer.flush()
        entries = result["scores" if is_comparison else "players"]
        return [e.get("policy", e.get("algorithm")) for e in entries if e["step"] is None]

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
        if self._wandb:
            self._wandb.finish()

    def _write(self, run: str, step: int, figures: dict[str, float]) -> None:
        if self._folder:
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.summary.writer.event_file_writer import EventFileWriter

            if run not in self._writers:
                parts = (part for part in Path(run).parts if part not in ("..", os.sep))
                self._writers[run] = EventFileWriter(str(self._folder.joinpath(*parts)))
            # `tensorboard.summary` writes tensors, which scripts that read scalars do not find.
            values = [{"tag": f"eval/{name}", "simple_value": x} for name, x in figures.items()]
            event = Event(wall_time=time.time(), step=step, summary={"value": values})
            self._writers[run].add_event(event)
        if self._wandb:
            named = {f"{run or 'eval'}/{name}": value for name, value in figures.items()}
            self._wandb.log(named, step)


def _ranking_points(ranking: Any) -> Iterator[Point]:
    """A training run is named by its whole path, so that runs in other folders do not rename it."""
    players = (p for p in ranking["players"] if p["games"] and p["step"] is not None)
    rated = {os.sep.join(filter(None, (p.get("side"), p["policy"]))): p for p in players}  # noqa: PTH118
    runs = training_runs([Mark(name, 0, None, None, p["step"]) for name, p in rated.items()])
    for run, marks in runs.items():
        for player in (rated[mark.name] for mark in marks):
            name = "elo" if "elo" in player else "mean_return"
            low, high = player[f"{name}_ci95"] or (None, None)
            figures = {name: player[name], f"{name}_low": low, f"{name}_high": high}
            figures |= {key: grade["mean"] for key, grade in player.get("metrics", {}).items()}
            known = {key: value for key, value in figures.items() if value is not None}
            yield run, player["step"], known


def _comparison_points(comparison: Any) -> Iterator[Point]:
    for each in comparison["scores"]:
        if each["step"] is not None:
            figures = {"score": each["score"], **each.get("metrics", {})}
            yield f"{each['algorithm']}/{each['env']}/seed{each['seed']}", each["step"], figures
