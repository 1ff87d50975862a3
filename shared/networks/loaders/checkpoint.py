"""A checkpoint that only a loader opens: a file or a whole folder, kept as it is."""

import io
import re
import zipfile
from pathlib import Path, PurePath
from typing import NamedTuple

_FOLDER_COMMENT = b"A folder, packed by Scrimmage"
"""It ends the zip of a folder, and tells that from a checkpoint which is a zip itself."""


class RawCheckpoint(NamedTuple):
    data: bytes
    suffix: str
    """That of its file's name, since some libraries choose the format by it."""

    @property
    def is_folder(self) -> bool:
        return self.data.endswith(_FOLDER_COMMENT)

    @property
    def unpacked_bytes(self) -> int:
        if not self.is_folder:
            return len(self.data)
        return sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(self.data)).infolist())

    def write(self, folder: Path) -> Path:
        """Make it a file or a folder again, inside `folder`. Returns its path."""
        path = folder / f"checkpoint{self.suffix}"
        if self.is_folder:
            zipfile.ZipFile(io.BytesIO(self.data)).extractall(path)
        else:
            path.write_bytes(self.data)
        return path


def suffix_of(name: str) -> str:
    """Such as `.pt` or `.weights.h5`. Only letters and digits are kept of a client's text."""
    found = re.search(r"(\.[A-Za-z][A-Za-z0-9_]{0,20}){0,2}\Z", PurePath(name).name)
    return found[0] if found else ""


def pack_folder(folder: Path) -> bytes:
    """A zip whose bytes depend only on the names and the contents of the folder's files."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _FOLDER_COMMENT
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            if path.is_dir():
                archive.writestr(zipfile.ZipInfo(f"{name}/"), b"")
            elif path.is_file():
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return buffer.getvalue()
