"""Mending the store's append-only file after a power cut or a full disk."""

import mmap
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.disks import fsync

_BLOCK = 2**20
_FILES = "appendonlydir/*.incr.aof"
_POSSIBLE_GAP = re.compile(rb"\r\n\0+\*\d+\r\n\$")
_LINE_END = b"\r\n"
_GAP = re.compile(rb"\0+(?=\*)")
_HEADER = re.compile(rb"\*\d+\r\n|\$(?P<length>\d+)\r\n")


def mend(store: Path) -> list[str]:
    """Cut off the zeros that end a file, after copying it. Returns a notice for each such file.

    A file system may have grown a file without writing its data. Redis refuses such a file, but
    loads one that stops in the middle of a command.
    """
    notices = []
    for path in store.glob(_FILES):
        size = path.stat().st_size
        written = _written_bytes(path)
        if written == size:
            continue
        copy = store / f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
        try:
            shutil.copyfile(path, copy)
        except OSError as error:
            copy.unlink(missing_ok=True)
            message = f"{path} is damaged, and cannot be copied to be mended: {error.strerror}."
            raise ScrimmageError("store_damaged", message, 503) from None
        os.truncate(path, written)
        notices.append(
            f"The store's file ended in {size - written:,} zero bytes, as after a power cut. It "
            f"was mended, and the last writes before the cut are lost. The damaged file is {copy}."
        )
    return notices


def _written_bytes(path: Path) -> int:
    with path.open("rb") as file:
        for start in reversed(range(0, path.stat().st_size, _BLOCK)):
            file.seek(start)
            if block := file.read(_BLOCK).rstrip(b"\0"):
                return start + len(block)
    return 0


def close_gaps(store: Path) -> None:
    """Remove the zeros that a full disk leaves between two commands. No command is lost.

    Redis cuts a half-written command off, and writes it again when there is room. Once Redis has
    rewritten its file, the second write begins where the first had ended, so zeros lie before it.
    Redis then refuses the file at its next start. The services have it rewritten once there is
    room, so this is for a store that stopped before that.
    """
    for path in store.glob(_FILES):
        mended = store / "mended.partial"
        with suppress(OSError):  # If the disk is still full, Redis exits and is started again.
            if path.stat().st_size and _copy_without_gaps(path, mended):
                shutil.copymode(path, mended)
                fsync(mended)
                mended.replace(path)
        with suppress(OSError):
            mended.unlink()


def _copy_without_gaps(path: Path, copy: Path) -> bool:
    """Returns whether `path` has gaps. Without any, no copy is made."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        gaps = _gaps(data)
        if not gaps:
            return False
        with copy.open("wb") as target:
            start = 0
            for gap_start, gap_end in [*gaps, (len(data), len(data))]:
                target.write(data[start:gap_start])
                start = gap_end
    return True


def _gaps(data: mmap.mmap) -> list[tuple[int, int]]:
    """Where each gap starts and ends. A stored value may look like one, so values are skipped."""
    if not (_GAP.match(data) or _POSSIBLE_GAP.search(data)):  # Few files need the slow walk.
        return []
    gaps = []
    position = 0
    while found := _HEADER.match(data, position) or _GAP.match(data, position):
        position = found.end()
        if found.re is _GAP:
            gaps.append(found.span())
        elif found["length"]:
            end = position + int(found["length"])
            position = end + len(_LINE_END)
            if data[end:position] != _LINE_END:  # The file stops here, or has other damage.
                break
    return gaps
