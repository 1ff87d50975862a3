"""Reads one training run's scores from SB3's `evaluations.npz` or TensorBoard's event files."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scrimmage.client.scores.tables import Place, bad_scores
from scrimmage.shared.contracts.errors import suggest
from scrimmage.shared.reports.plotting import optional
from scrimmage.shared.wording import listed, natural

EVALUATIONS = "evaluations.npz"
_ARRAYS = ("results", "successes", "ep_lengths")
"""What SB3's EvalCallback saves of each episode. The first is the return."""
_RECORD_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_MOST_TAGS_SHOWN = 40


class Point(NamedTuple):
    place: Place
    step: int
    score: float


def is_log(path: Path) -> bool:
    """Whether it is a file that this module reads, or a folder that may hold some."""
    return path.is_dir() or path.suffix == ".npz" or _is_event_file(path)


def read_log(paths: list[Path], name: str | None, whole_curve: bool) -> list[Point]:
    """The last score in one run's files and folders, or all its scores if `whole_curve`.

    `name` is an array of `evaluations.npz`, or a scalar's tag.
    """
    files = [file for path in paths for file in _files_in(path, name)]
    points = [p for file in files if file.suffix == ".npz" for p in _evaluations(file, name)]
    event_files = [file for file in files if file.suffix != ".npz"]
    if event_files:
        points += _scalars(event_files, name)
    for earlier, later in pairwise(points):
        if later.step < earlier.step:
            raise bad_scores(
                f"{later.place} follows {earlier.place}, so they may be two training runs. Narrow "
                "the pattern, add {seed} to it, or move one file."
            )
    by_step: dict[int, Point] = {}
    for point in points:
        if not whole_curve and point.step != points[-1].step:
            continue
        if not math.isfinite(point.score):
            raise bad_scores(f"{point.place}: the score {point.score} is not a finite number.")
        other = by_step.setdefault(point.step, point)
        if other.score != point.score:
            raise bad_scores(
                f"{point.place} has the score {point.score:g}, and {other.place} has "
                f"{other.score:g}. Choose a score that is logged once for each step and run."
            )
    return list(by_step.values())


def _is_event_file(path: Path) -> bool:
    return "tfevents" in path.name and not path.name.startswith(".")


def _files_in(path: Path, name: str | None) -> list[Path]:
    """A folder that has both kinds of file is read for its event files only if `name` is a tag."""
    if not path.is_dir():
        return [path]
    files = sorted(filter(Path.is_file, path.rglob("*")), key=lambda file: natural(str(file)))
    evaluations = [file for file in files if file.name == EVALUATIONS]
    event_files = list(filter(_is_event_file, files))
    if not evaluations and not event_files:
        raise bad_scores(
            f"{path} holds no {EVALUATIONS} and no TensorBoard event file. For CSV files, end the "
            "pattern with their name, as in 'results/{algo}/{env}.csv'."
        )
    return (
        (evaluations or event_files) if name in (None, *_ARRAYS) else (event_files or evaluations)
    )


def _evaluations(path: Path, name: str | None) -> list[Point]:
    """Each evaluation's score is the mean over its episodes."""
    name = name or _ARRAYS[0]
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if "timesteps" not in arrays or name not in arrays:
                raise bad_scores(
                    f"{path} needs the arrays timesteps and {name}, as in SB3's {EVALUATIONS}. It "
                    f"has {listed(arrays.files, 10) or 'none'}."
                )
            steps = arrays["timesteps"].astype(np.int64, casting="same_kind")
            values = arrays[name].astype(np.float64)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise bad_scores(f"Cannot read {path} as SB3's {EVALUATIONS}: {error}") from None
    if steps.shape != values.shape[:1] or steps.ndim != 1 or not values.size:
        raise bad_scores(f"{path} needs a row of {name} for each of its timesteps, and has not.")
    means = values.reshape(len(steps), -1).mean(axis=1)
    return [_point(path, *each) for each in zip(steps.tolist(), means.tolist(), strict=True)]


def _scalars(files: list[Path], tag: str | None) -> list[Point]:
    """A resumed run has several event files, and some of a run's files may lack the tag."""
    points = [
        _point(file, step, score)
        for file in (files if tag else ())
        for _, step, score in _scalars_in(file, tag)
    ]
    if points:
        return points
    tags = sorted({each for file in files for each, _, _ in _scalars_in(file, None)})
    where = listed([str(file) for file in files], 1)
    if not tags:
        raise bad_scores(f"There is no scalar in {where}.")
    fault = f"There is no scalar {tag!r} in {where}.{suggest(tag, tags)} " if tag else ""
    raise bad_scores(
        f'{fault}Say which scalar is the score, with `columns={{"score": "TAG"}}`. The tags in '
        f"{where} are {listed(tags, _MOST_TAGS_SHOWN)}.",
        "columns",
    )


def _scalars_in(path: Path, tag: str | None) -> Iterator[tuple[str, int, float]]:
    """The tag, step and value of each scalar in an event file, or of each that has `tag`."""
    event_type = optional("tensorboard.compat.proto.event_pb2", "track").Event
    from google.protobuf.message import DecodeError

    wanted = (tag or "").encode(errors="replace")
    for record, checksum in _records(path):
        if wanted not in record:
            continue
        if tag:
            _verify(path, record, checksum)
        try:
            event = event_type.FromString(record)
        except DecodeError:
            raise bad_scores(f"{path} is damaged, or is not a TensorBoard event file.") from None
        for value in event.summary.value:
            number = _number(value) if tag in (None, value.tag) else None
            if number is not None:
                yield value.tag, event.step, number


def _number(value: Any) -> float | None:
    """PyTorch writes a scalar as a simple value, and TensorFlow 2 as a tensor with no axes."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if not value.HasField("tensor") or value.tensor.tensor_shape.dim:
        return None
    array = optional("tensorboard.util.tensor_util", "track").make_ndarray(value.tensor)
    return float(array) if array.dtype.kind in "fiub" else None


def _records(path: Path) -> Iterator[tuple[bytes, int]]:
    """Each whole record, with its checksum. A run that was killed leaves a last one unfinished.

    TensorBoard's own reader checks every byte in pure Python, which takes minutes for large logs.
    It also stops silently at a damaged record, where an early score would pass for the last.
    """
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            while size - file.tell() >= _RECORD_HEADER.size:
                header = file.read(_RECORD_HEADER.size)
                length, length_checksum = _RECORD_HEADER.unpack(header)
                if not length or length + _CHECKSUM.size > size - file.tell():
                    _verify(path, header[: -_CHECKSUM.size], length_checksum)
                    return
                yield file.read(length), _CHECKSUM.unpack(file.read(_CHECKSUM.size))[0]
    except OSError as error:
        raise bad_scores(f"Cannot read {path}: {error.strerror}.") from None


def _verify(path: Path, data: bytes, checksum: int) -> None:
    if (
        optional("tensorboard.summary.writer.record_writer", "track").masked_crc32c(data)
        != checksum
    ):
        raise bad_scores(f"{path} is damaged, or is not a TensorBoard event file.")


def _point(path: Path, step: int, score: float) -> Point:
    return Point(Place(str(path), f"step {step}"), step, score)
