"""A folder that a client lists, and the checkpoints that are found in it."""

from typing import Annotated, Any

from pydantic import AfterValidator, Base64Bytes, Field, NonNegativeInt

from scrimmage.shared.contracts.requests.runs import Request
from scrimmage.shared.contracts.results.documents import ABSENT, Document
from scrimmage.shared.contracts.results.ratings import SkippedPolicy
from scrimmage.shared.contracts.results.runs import Failure

MAX_FILES = 20_000
MAX_DEPTH = 16
MAX_NAME_BYTES = 255


def _within_folder(path: str) -> str:
    parts = path.split("/")
    if {"", ".", ".."} & {*parts} or "\0" in path or len(parts) > MAX_DEPTH:
        raise ValueError(f"a path is up to {MAX_DEPTH} names joined by /, such as runs/a/model.zip")
    if any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        raise ValueError(f"a file's or a folder's name has at most {MAX_NAME_BYTES} bytes")
    return path


RelativePath = Annotated[str, Field(max_length=1000), AfterValidator(_within_folder)]


class ListedFile(Request):
    path: RelativePath
    head: str = Field("", max_length=65_536)
    """The text of a .yml file."""
    start: Annotated[Base64Bytes, Field(max_length=400)] = b""
    """The first 300 bytes of a file whose suffix does not say what it is, in base64."""


class FolderParts(Request):
    folder: dict[RelativePath, NonNegativeInt] = Field(min_length=1, max_length=MAX_FILES)
    """The size of each file by its path, where an upload is a folder's files one after another."""


class FolderRequest(Request):
    files: list[ListedFile] = Field(min_length=1, max_length=MAX_FILES)
    pattern: RelativePath | None = None
    """Where its training runs lie, such as `runs/{algo}/{env}/seed{seed}`."""


class RunLabels(Document):
    algorithm: str
    env: str | None
    seed: str


class FoundCheckpoint(Document):
    """Upload it with `options`, and with the file `statistics` as its `vecnormalize`.

    `error` says why the files around it rule that out. `run` and `step` come from the pattern.
    If it is a folder, `files` has the path of each file in it.
    """

    path: str
    statistics: str | None
    options: dict[str, Any]
    error: Failure | None
    files: list[str] = ABSENT
    run: RunLabels = ABSENT
    step: int | None = ABSENT


class SkippedPath(SkippedPolicy):
    run: RunLabels = ABSENT
    """The training run whose folder it is, if the pattern found one with no checkpoint."""


class FolderDocument(Document):
    checkpoints: list[FoundCheckpoint]
    skipped: list[SkippedPath]
    unmatched: list[str] = ABSENT
    """The checkpoints, and the folders of checkpoints, that the pattern misses."""
