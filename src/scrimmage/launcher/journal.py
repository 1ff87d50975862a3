"""Mending the store's append-only file after a power cut."""

import os
import shutil
import time
from pathlib import Path

from scrimmage.shared.contracts.errors import ScrimmageError

_BLOCK = 2**20


def mend(store: Path) -> list[str]:
    """Cut off the zeros that end a file, after copying it. Returns a notice for each such file.

    A file system may have grown a file without writing its data. Redis refuses such a file, but
    loads one that stops in the middle of a command.
    """
    notices = []
    for path in store.glob("appendonlydir/*.incr.aof"):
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
