"""Comparisons and sweeps: their requests from trees of files, and their tables and plots."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import ValidationError

from scrimmage.client.candidates import Found, candidate
from scrimmage.client.downloads import write_file
from scrimmage.client.results import Reported, Rows
from scrimmage.client.scores.runs import read_scores, unmatched_scores
from scrimmage.client.scores.tables import read_bounds
from scrimmage.client.uploads import Uploads, as_list, label, split_options
from scrimmage.shared.comparisons import plots, tables
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import ScoreKeywords
from scrimmage.shared.contracts.requests.parents import MAX_RUNS, ComparisonRequest
from scrimmage.shared.contracts.results.parents import ComparisonDocument, SweepDocument
from scrimmage.shared.contracts.skipped import refusal
from scrimmage.shared.reports.plotting import plotting
from scrimmage.shared.reports.provenance import python_call
from scrimmage.shared.run_folders.trees import (
    NO_CHECKPOINT,
    SavedRun,
    find_runs,
    unmatched_checkpoints,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

NORMALIZATIONS = ("minmax", "atari", "none")


class Tabulated(Reported):
    def to_pandas(self) -> "DataFrame":
        """Every figure of its tables, with the ends of its interval."""
        return self._rows().to_pandas()

    def plot(self, panel: str | None = None) -> "Figure":
        """All of its plots, or a comparison's `intervals`, `profiles` or `curves`."""
        return plots.draw(self, panel, plotting("matplotlib.pyplot").figure)

    def save(self, path: str | os.PathLike[str], panel: str | None = None) -> None:
        """Write a report to send (.html), its tables or its plots, by the file's suffix.

        Tables are .md, .tex, .csv, .parquet or .json, and plots are .pdf, .svg or .png.
        """
        suffix = Path(path).suffix[1:].lower()
        if suffix in plots.IMAGE_TYPES:
            write_file(path, plots.image(plots.draw(self, panel), suffix))
        else:
            super().save(path)

    def _rows(self) -> Rows:
        return Rows(tables.records(self))


class ComparisonResult(Tabulated, ComparisonDocument):
    def scores_to_pandas(self) -> "DataFrame":
        """A row for each checkpoint that was reported."""
        return Rows(self["scores"]).to_pandas()


class Sweep(Tabulated, SweepDocument):
    pass


def compare_scores(
    scores: Any,
    *,
    columns: Mapping[str, str] | None = None,
    env: str | None = None,
    normalize: Any = "minmax",
    **options: Unpack[ScoreKeywords],
) -> ComparisonResult:
    """Compare algorithms from their scores alone, with no services.

    `scores` is a data frame, mappings, a file, or a pattern such as `results/{algo}/{env}.csv`.
    Files may be CSV, SB3's `evaluations.npz` or TensorBoard's event files. Whatever of `algo`,
    `env`, `seed`, `step` and `score` the pattern does not give comes from the column of that name,
    or from the one that `columns` names, as in `{"score": "reward"}`. `env` names the environment
    if there is only one. `options` take `curves` and `lower_is_better`.
    """
    from scrimmage.shared.comparisons.findings import findings, given_scores

    read = read_scores(scores, columns, env, curves=bool(options.get("curves")))
    fields = {"scores": read, "normalize": _normalization(normalize), **options}
    fields["unmatched"] = _labels(unmatched_scores(scores))
    try:
        request = ComparisonRequest(**fields)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = " ".join(map(str, error["loc"])) or "The scores"
        cause = error["msg"].removeprefix("Value error, ")
        raise ScrimmageError("bad_option", f"{where}: {cause}.") from None
    about = {"kind": request.kind, "status": "done", "lower_is_better": request.lower_is_better}
    result = ComparisonResult.of(about | findings(request, given_scores(request)))
    given = {"columns": columns, "env": env, "normalize": normalize, **options}
    result.provenance.command = python_call("scrimmage.compare_scores", scores, **given)
    return result


async def request(uploads: Uploads, runs: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The body of a comparison's request, with every file that it needs uploaded."""
    fields, reading = split_options(options)
    fields["normalize"] = _normalization(fields.get("normalize", "minmax"))
    fields["opponents"] = await uploads.entrants(as_list(fields.get("opponents", [])), {})
    if not isinstance(runs, str | os.PathLike):
        given = await asyncio.gather(*(uploads.entrant(dict(run), reading) for run in runs))
        return fields | {"policies": given}
    saved = await asyncio.to_thread(find_runs, runs)
    if (saved[0].env is None) == (fields.get("env") is None):
        message = "Name the environment either with {env} in the pattern, or with `env=ENV`."
        raise ScrimmageError("bad_pattern", message, option="env")
    fields["unmatched"] = _labels(await asyncio.to_thread(unmatched_checkpoints, runs, saved))
    needs_all = bool(fields.get("curves")) or fields.get("checkpoint") == "best"
    wanted = [(run, path) for run in saved for path in _needed(run, needs_all)]
    read = await asyncio.gather(*(candidate(uploads, Found(path), reading) for _, path in wanted))

    def named(run: SavedRun) -> dict[str, Any]:
        return {"algorithm": run.algorithm, "env": run.env or fields["env"], "seed": run.seed}

    policies = []
    skipped = [
        named(run) | {"policy": label(run.path), "reason": NO_CHECKPOINT}
        for run in saved
        if not run.steps
    ]
    for (run, path), entrant in zip(wanted, read, strict=True):
        step = run.steps[path] if "{step}" in str(runs) else None
        if isinstance(entrant, tuple):
            own = {"policy": label(path), "reason": label(entrant[1]), "step": step}
            skipped.append(named(run) | own)
        else:
            step = entrant["step"] if step is None else step
            own = {"policy": entrant["policy"], "name": entrant["name"], "step": step}
            policies.append(named(run) | own)
    if not policies:
        reasons = [(entry["policy"], entry["reason"]) for entry in skipped]
        raise refusal("nothing_to_compare", "No checkpoint could be read.", reasons, 400)
    return fields | {"policies": policies, "skipped": skipped}


def _labels(paths: list[Path]) -> list[str]:
    return [label(path) for path in paths[:MAX_RUNS]]


def _needed(run: SavedRun, needs_all: bool) -> list[Path]:
    """The final checkpoint is the last numbered one, or one whose step only its contents tell."""
    last = max((step for step in run.steps.values() if step is not None), default=None)
    return [path for path, step in run.steps.items() if needs_all or step in (None, last)]


def _normalization(given: Any) -> Any:
    if isinstance(given, Mapping) or given in NORMALIZATIONS:
        return given
    if not Path(given).expanduser().is_file():
        message = (
            f"Scores are normalised by {', '.join(NORMALIZATIONS)} or a CSV file, not {given}."
        )
        raise ScrimmageError("bad_option", message)
    return read_bounds(given)
