"""Finds the checkpoints in a folder that only the client can read, as a browser's is."""

import asyncio
import os
import tempfile
from pathlib import Path

from aiohttp import web

from scrimmage.services.gateway.bodies import body, reply
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.folders import (
    FolderDocument,
    FolderRequest,
    FoundCheckpoint,
    RunLabels,
    SkippedPath,
)
from scrimmage.shared.contracts.results.runs import Failure
from scrimmage.shared.run_folders import files
from scrimmage.shared.run_folders.other_formats import format_of_folder
from scrimmage.shared.run_folders.steps import step_in_name
from scrimmage.shared.run_folders.surroundings import FolderHints, surroundings
from scrimmage.shared.run_folders.trees import NO_CHECKPOINT, find_runs, unmatched_checkpoints

routes = Routes()


@routes.add("POST", "/v1/folders", body=FolderRequest, response=FolderDocument)
async def survey(request: web.Request) -> web.Response:
    """Say which files of a folder are checkpoints, and what belongs to each. Nothing is stored."""
    return reply(await asyncio.to_thread(_survey, await body(request, FolderRequest)))


def _survey(wanted: FolderRequest) -> FolderDocument:
    """Find the checkpoints in a list of a client's files.

    Stand-ins for the files are written to a temporary folder, so that the command line's own rules
    can read them.
    """
    with tempfile.TemporaryDirectory(prefix="scrimmage-") as temporary:
        root = Path(temporary)
        for file in wanted.files:
            try:
                (root / file.path).parent.mkdir(parents=True, exist_ok=True)
                with (root / file.path).open("xb") as copy:
                    copy.write(file.start or file.head.encode())
            except OSError as error:
                message = f"Cannot list {file.path}: {error.strerror}."
                raise ScrimmageError("invalid_request", message, 422) from None
        try:
            return _by_pattern(root, wanted.pattern) if wanted.pattern else _all(root)
        except ScrimmageError as error:
            raise error.reworded(_relative(error.message, root)) from None


def _all(root: Path) -> FolderDocument:
    checkpoints, passed = files.find(root)
    statistics = [path for path, _ in passed if files.is_statistics(path)]
    others = [path for path, _ in passed if path not in statistics and path.suffix != ".yml"]
    # A file that was chosen alone is meant to play, so the reader gets to say why it cannot.
    if not checkpoints and len(others) == 1 and others[0].parent == root:
        checkpoints = others
        passed = [(path, why) for path, why in passed if path not in others]
    # A checkpoint and statistics that were chosen alone belong together, whatever their names.
    alone = len(checkpoints) == len(statistics) == len(passed) == 1 and statistics[0].parent == root
    found = [_checkpoint(root, path, statistics[0] if alone else None) for path in checkpoints]
    used = {each.statistics for each in found}
    skipped = [
        SkippedPath(
            policy=name, reason="statistics of no checkpoint" if path in statistics else why
        )
        for path, why in passed
        if (name := _relative(path, root)) not in used and path.suffix != ".yml"
    ]
    return FolderDocument(checkpoints=found, skipped=skipped)


def _by_pattern(root: Path, pattern: str) -> FolderDocument:
    found = []
    skipped = []
    runs = find_runs(root / pattern)
    for run in runs:
        labels = RunLabels(algorithm=run.algorithm, env=run.env, seed=run.seed)
        for path, step in run.steps.items():
            found.append(_checkpoint(root, path))
            found[-1].update(run=labels, step=step if "{step}" in pattern else None)
        if not run.steps:
            folder = _relative(run.path, root)
            skipped.append(SkippedPath(policy=folder, reason=NO_CHECKPOINT, run=labels))
    missed = [_relative(path, root) for path in unmatched_checkpoints(root / pattern, runs, root)]
    return FolderDocument(checkpoints=found, skipped=skipped, unmatched=missed)


def _checkpoint(root: Path, path: Path, statistics: Path | None = None) -> FoundCheckpoint:
    is_sb3 = path.suffix.lower() == ".zip" or files.is_unzipped(path)
    try:
        if other := format_of_folder(path):
            raise other.refusal()
        around = surroundings(path, is_sb3, has_statistics=bool(statistics))
    except ScrimmageError as error:
        around = FolderHints({"step": step_in_name(path)}, unnormalized=error)
    statistics = statistics or around.statistics
    failure = around.unnormalized
    failure = failure and failure.reworded(_relative(failure.message, root))
    found = FoundCheckpoint(
        path=_relative(path, root),
        statistics=_relative(statistics, root) if statistics else None,
        options=around.options,
        error=Failure.of(failure.to_json()) if failure else None,
    )
    if path.is_dir():
        found.update(files=[_relative(each, root) for each in path.rglob("*") if each.is_file()])
    return found


def _relative(text: str | Path, root: Path) -> str:
    return str(text).replace(f"{root}{os.sep}", "").replace(str(root), "the chosen files")
