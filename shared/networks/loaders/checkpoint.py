"""A checkpoint that only a loader opens: a file or a whole folder, kept as it is."""

import io
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple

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
    return _pack(
        (path.relative_to(folder), None if path.is_dir() else path.read_bytes())
        for path in sorted(folder.rglob("*"))
        if path.is_dir() or path.is_file()
    )


def pack_joined(source: BinaryIO, sizes: Mapping[str, int]) -> bytes:
    """The same zip, from a folder's files that lie one after another, as a browser sends them."""
    files = {PurePath(name): source.read(size) for name, size in sizes.items()}
    folders = {folder for path in files for folder in path.parents[:-1]}
    return _pack((path, files.get(path)) for path in sorted({*files, *folders}))


def _pack(entries: Iterable[tuple[PurePath, bytes | None]]) -> bytes:
    """A folder's entry has None for its contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _FOLDER_COMMENT
        for path, data in entries:
            name = path.as_posix() + ("/" if data is None else "")
            archive.writestr(zipfile.ZipInfo(name), data or b"")
    return buffer.getvalue()
