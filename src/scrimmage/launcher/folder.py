"""A data folder, and how commands find the stack that runs on it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path

from scrimmage.shared.contracts.errors import ScrimmageError

SOCKETS_LINK = "running"
"""A link to a running stack's sockets. They live elsewhere, as a socket's path must be short."""
CONTROL = "control"


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    folder = Path(given or os.environ.get("SCRIMMAGE_DATA") or user_data_path("scrimmage"))
    try:
        folder.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot use {folder} as the data folder ({error.strerror}). Give another --data."
        raise ScrimmageError("bad_data_folder", message) from None
    return folder.expanduser().resolve()


def control_address(data: Path) -> str:
    return str((data / SOCKETS_LINK).resolve() / CONTROL)


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Hold a file's lock. The kernel releases it even if this process is killed."""
    deadline = time.monotonic() + seconds
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    message = (
                        f"Another stack is using {path.parent}. Stop it, or give another --data."
                    )
                    raise ScrimmageError("folder_in_use", message, 503) from None
                time.sleep(0.02)
        yield
