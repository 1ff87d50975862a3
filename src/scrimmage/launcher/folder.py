"""A data folder, and how commands find the stack that runs on it."""

import errno
import os
import shutil
import socket
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_data_path

from scrimmage.shared.contracts.errors import ScrimmageError

SOCKETS_LINK = "running"
"""A link to a running stack's sockets. They live elsewhere, as a socket's path must be short."""
CONTROL = "control"
OWNER = "owner"
"""A file among the sockets that holds the path of their data folder."""
MACHINE = "machine"
"""A file that names the machine whose stack is running."""
TOKEN = "token"
"""A file with the token that a gateway made for itself."""
LINK = "link"
"""A file with the page's link and its token, while `up --slurm` runs."""
SUBMITTED = "submitted"
"""A file with a digest of each request that a Slurm job has made."""
SLURM_JOBS = "slurm"
"""A folder with a data folder for each Slurm job."""
LOCKS = ("start.lock", "stack.lock")
_FOLDERS = ("store", "archive", "logs")
_OTHERS = (SOCKETS_LINK, MACHINE, TOKEN, LINK, SUBMITTED, SLURM_JOBS, "archive.txt", *LOCKS)


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    folder = Path(given or os.environ.get("SCRIMMAGE_DATA") or user_data_path("scrimmage"))
    with explaining(folder):
        folder.expanduser().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = folder.expanduser().resolve()
    _make_private(folder)
    return folder


def _make_private(data: Path) -> None:
    """Close the folder to other users, or only our parts of it if it holds other things too.

    A folder that cannot be changed is left to `check_writable`, which names the cause.
    """
    with suppress(OSError):
        mode = data.stat().st_mode
        if not mode & 0o077:
            return
        is_shared = mode & stat.S_ISVTX or data.stat().st_uid != os.geteuid()
        if not is_shared and all(path.name in _FOLDERS + _OTHERS for path in data.iterdir()):
            data.chmod(0o700)
            return
    for name in _FOLDERS:
        with suppress(OSError):
            (data / name).mkdir(mode=0o700, exist_ok=True)
            (data / name).chmod(0o700)


def check_writable(data: Path) -> None:
    """Refuse a folder in which a store could not write its first command."""
    store = data / "store"
    for folder in filter(Path.is_dir, (data, data / "logs", store, store / "appendonlydir")):
        with explaining(data), tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\n")


@contextmanager
def explaining(data: Path) -> Iterator[None]:
    """Raise a failure to write in the data folder as an error with its cure."""
    try:
        yield
    except OSError as error:
        problem = f"Cannot use {data} as the data folder ({error.strerror})."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"{problem} Its disk is full: make room, or give another --data."
            raise ScrimmageError("disk_full", message, 503) from None
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            problem += " It is read-only, and even reading results needs a copy that is not."
        message = f"{problem} Give another --data, or --ephemeral to keep nothing."
        raise ScrimmageError("bad_data_folder", message) from None


def write_private(path: Path, text: str) -> None:
    """Write a file that only this user can read, also in a folder that others can."""
    path.unlink(missing_ok=True)
    path.touch(0o600, exist_ok=False)
    path.write_text(text)


@contextmanager
def sockets_folder() -> Iterator[Path]:
    """A private temporary folder, whose path is short enough for a Unix socket's."""
    root = tempfile.gettempdir() if len(tempfile.gettempdir().encode()) < 60 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="scrimmage-", dir=root) as folder:
        yield Path(folder)


def publish(data: Path, sockets: Path) -> None:
    """Let commands find the stack whose sockets are in `sockets`."""
    (sockets / OWNER).write_bytes(bytes(data))
    link = data / SOCKETS_LINK
    with explaining(data):
        if link.is_dir() and not link.is_symlink():  # A copy of the folder followed the link.
            shutil.rmtree(link)
        link.unlink(missing_ok=True)
        link.symlink_to(sockets)


def control_address(data: Path) -> str:
    """Raises OSError unless the link leads to this folder's own stack. A copy's does not."""
    sockets = (data / SOCKETS_LINK).resolve()
    if not data.samefile(os.fsdecode((sockets / OWNER).read_bytes())):
        raise FileNotFoundError(sockets / CONTROL)
    return str(sockets / CONTROL)


def redis_urls(data: Path) -> tuple[str, str]:
    """The store and the bus of the folder's running stack, for a further worker to join."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        sockets = Path(control_address(data)).parent
        probe.connect(str(sockets / "store"))
        if (sockets / "bus").exists():
            return f"unix://{sockets / 'store'}", f"unix://{sockets / 'bus'}"
    message = (
        f"No stack with its own Redis servers is running on {data}. Start one with "
        "`scrimmage up`, or give another --data, or give --redis."
    )
    raise ScrimmageError("no_stack", message)


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Hold a file's lock. The kernel releases it even if this process is killed."""
    import fcntl  # Windows lacks it, and a client of a remote gateway imports this module.

    deadline = time.monotonic() + seconds
    with explaining(path.parent):
        file = path.open("a")
    with file:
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
            except OSError:  # Some mounts refuse every lock.
                with explaining(path.parent):
                    raise
        yield
