"""Video files: their formats, and where each episode's goes."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.plotting import optional
from scrimmage.shared.reports.videos import file_stem

SUFFIXES = (".mp4", ".gif")
FAILURES = 10
"""How many failures are shown unless the user gives a limit."""


class VideoTarget:
    """A file or a folder that the user named. One that cannot be written is refused at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser()
        suffix = self._path.suffix.lower()
        has_extension = re.fullmatch(r"\.[a-z]\w{1,3}", suffix) is not None
        self._is_folder = self._path.is_dir() or not has_extension
        if self._is_folder:
            suffix = ".mp4" if find_spec("av") else ".gif"
        elif suffix not in SUFFIXES:
            message = f"{path} must be a folder, or end in {' or '.join(SUFFIXES)}."
            raise ScrimmageError("bad_option", message)
        elif suffix == ".mp4":
            optional("av", "video")
        self._suffix = suffix
        self._folder = self._path if self._is_folder else self._path.parent
        nearest = next(p for p in (self._folder, *self._folder.parents) if os.access(p, os.F_OK))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            message = f"Cannot write {path}: {nearest} is read-only, or is not a folder."
            raise ScrimmageError("unwritable_file", message)

    def file(self, episode: int, task: str | None, one_of_many: bool = False) -> Path:
        """Where an episode's video goes. This makes the folder if it is missing."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"Cannot make the folder {self._folder}: {error.strerror}."
            raise ScrimmageError("unwritable_file", message) from None
        if not (self._is_folder or one_of_many):
            return self._path
        prefix = "episode" if self._is_folder else self._path.stem
        return self._folder / (file_stem(prefix, episode, task) + self._suffix)
