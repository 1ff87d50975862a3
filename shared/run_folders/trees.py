"""Finds training runs by a pattern of paths, such as `runs/{algo}/{env}/seed{seed}`."""

import os
from pathlib import Path
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.files import find, is_checkpoint, is_checkpoint_folder
from scrimmage.shared.run_folders.patterns import Match, Pattern
from scrimmage.shared.run_folders.steps import stage_in_name, step_in_name
from scrimmage.shared.run_folders.unmatched import unmatched
from scrimmage.shared.wording import natural

NO_CHECKPOINT = "It has no checkpoint."


class SavedRun(NamedTuple):
    algorithm: str
    env: str | None
    seed: str
    path: Path
    steps: dict[Path, int | None]
    """Its checkpoints from first to last, each with its training step if its path has one."""


def find_runs(pattern: str | os.PathLike[str]) -> list[SavedRun]:
    """A match is a run's folder, or one of its checkpoints."""
    parsed = Pattern(pattern)
    if not parsed.fields & {"algo", "seed"}:
        example = "'runs/{algo}/{env}/seed{seed}'"
        message = f"{parsed.text} has no {{algo}} or {{seed}}. Write it as {example}."
        raise ScrimmageError("bad_pattern", message)
    runs: dict[tuple[str, str | None, str], SavedRun] = {}
    for path, fields in parsed.matches(_runs_among):
        key = fields.get("algo", "algorithm"), fields.get("env"), fields.get("seed", "0")
        is_folder = path.is_dir() and not is_checkpoint_folder(path)
        if is_folder and key in runs and "step" not in fields and runs[key].path.is_dir():
            message = f"{runs[key].path} and {path} are the same algorithm, environment and seed."
            raise ScrimmageError("duplicate_run", f"{message} Narrow the pattern, or move one.")
        steps = runs.setdefault(key, SavedRun(*key, path, {})).steps
        for file in find(path)[0] if is_folder else [path]:
            steps[file] = int(fields["step"]) if "step" in fields else step_in_name(file)
    return [
        run._replace(steps=dict(sorted(run.steps.items(), key=_order))) for run in runs.values()
    ]


def unmatched_checkpoints(
    pattern: str | os.PathLike[str], runs: list[SavedRun], root: Path | None = None
) -> list[Path]:
    """The checkpoints, and the folders of checkpoints, that are in none of the pattern's `runs`."""
    parsed = Pattern(pattern)
    matched = [path for path, _ in parsed.matches(_runs_among)]
    beside_matches = {path.parent for path in matched}
    suffixes = {path.suffix for run in runs for path in run.steps}

    def is_wanted(path: Path) -> bool:
        # Beside a run's checkpoints, a numpy file or a pickle of another suffix is a log.
        any_format = path.suffix in suffixes or path.parent not in beside_matches
        return is_checkpoint_folder(path) if path.is_dir() else is_checkpoint(path, any_format)

    return unmatched(parsed, matched, is_wanted, root)


def _runs_among(matches: list[Match]) -> list[Match]:
    """Folders and usual checkpoints, or else the files that only a loader could open."""
    usual = [match for match in matches if match[0].is_dir() or is_checkpoint(match[0])]
    return usual or [match for match in matches if is_checkpoint(match[0], any_format=True)]


def _order(checkpoint: tuple[Path, int | None]) -> tuple[int, bool, int, tuple[str, str]]:
    """The order in which they are listed. Admission, which knows every step, chooses the final."""
    path, step = checkpoint
    return stage_in_name(path), step is None, step or 0, natural(path.name)
