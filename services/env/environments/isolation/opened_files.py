"""The files that foreign code has read, so that a process which holds an old one is not used again.

Python's audit events show what Python code opens. `compiled_reads` finds what compiled code opens.
"""

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import scrimmage
from scrimmage.services.env.environments.isolation.compiled_reads import (
    MujocoModels,
    files_named_in,
)

Stamp = tuple[bytes, int | None]
"""A path, and when it last changed. The time is None if foreign code writes the file itself."""

_WRITING = os.O_WRONLY | os.O_RDWR
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_CACHES = (".nbi", ".nbc")
"""Numba's compiled functions."""


class FileWatcher:
    """The child's side. It notes the files that are opened, until they are reported."""

    def __init__(self) -> None:
        packages = [*site.getsitepackages(), site.getusersitepackages()]
        # A virtual environment may borrow another's packages.
        packages += [p for p in sys.path if Path(p).name == "site-packages" and p not in packages]
        own_code = Path(scrimmage.__file__).parent
        self._installed = (*packages, sysconfig.get_path("stdlib"), f"{own_code}/")
        self._seen: set[tuple[str, bool]] = set()
        # Installed modules are too many to watch, and an upgrade changes their folder.
        self._new: list[Stamp] = [(path, _changed_at(path)) for path in map(os.fsencode, packages)]
        self._mujoco = MujocoModels(lambda path: self._note(path, is_written=False))
        self._mujoco.watch_loaders()
        sys.addaudithook(self._on_event)

    def take_new(self) -> list[Stamp]:
        """The files that were opened since the last call."""
        new = self._new
        self._new = []
        # A file that has gone again was a temporary one.
        return [(path, time) for path, time in new if not time or _changed_at(path)]

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self._note(arguments[0], is_written=bool(arguments[2] & _WRITING))
        elif event == "import":
            self._mujoco.watch_loaders()
            if arguments[1]:  # Only a compiled module's event names its file.
                self._note(arguments[1], is_written=False)
        elif event == "exec" and not arguments[0].co_filename.startswith(("<", *self._installed)):
            for path in files_named_in(arguments[0]):
                self._note(path, is_written=False)

    def _note(self, name: Any, is_written: bool) -> None:
        path = str(Path(os.fsdecode(name)).absolute())
        if (path, is_written) in self._seen:
            return
        self._seen.add((path, is_written))
        if path.endswith(f".{sys.implementation.cache_tag}.pyc") and "__pycache__" in path:
            path = source_from_cache(path)
        is_module = path.endswith((".py", ".so")) or ".dist-info/" in path
        if is_module and path.startswith(self._installed):
            return
        if not (path.startswith(_SYSTEM_FOLDERS) or path.endswith(_CACHES)):
            encoded = os.fsencode(path)
            self._new.append((encoded, None if is_written else _changed_at(encoded)))


class OpenedFiles:
    """The worker's side: the files that some children have reported. Any thread may use it."""

    def __init__(self) -> None:
        self._times: dict[bytes, int | None] = {}

    def add(self, stamps: Iterable[Stamp]) -> None:
        for path, time in stamps:
            if time is None or path not in self._times:
                self._times[path] = time

    def have_changed(self) -> bool:
        """Whether a file is no longer as it was when it was first read."""
        return any(_changed_at(path) != time for path, time in self._read().items())

    def last_change(self, ignored: Collection[Path]) -> float:
        """The latest Unix time at which one of the files changed."""
        skipped = set(map(os.fsencode, ignored))
        times = [time for path, time in self._read().items() if path not in skipped]
        return max(times, default=0) / 1e9

    def _read(self) -> dict[bytes, int]:
        return {path: time for path, time in self._times.copy().items() if time is not None}


def _changed_at(path: bytes) -> int:
    """In nanoseconds, or 0 for a missing file. Unlike `st_mtime`, it advances with `cp -p` too."""
    try:  # Every job checks each file several times, and a `Path` would double the cost.
        return max(os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns)  # noqa: PTH116
    except OSError:
        return 0
