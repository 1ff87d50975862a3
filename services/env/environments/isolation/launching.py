"""Starts a child process: as a new interpreter, or ahead of time as a fork of the worker."""

import os
import select
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scrimmage.services.env.environments.adapters.batch import SLOT
from scrimmage.services.env.environments.isolation import supervisor
from scrimmage.services.env.environments.isolation.protocol import NOT_BEGUN, Progress
from scrimmage.services.env.environments.plugins.surroundings import FIXED_HASHES
from scrimmage.shared.runtime.forks import ForkedProcess, close_descriptors_except

_STARTING_VARIABLES = {
    # Each core has a worker of its own.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    **FIXED_HASHES,
}
"""A process reads these as it starts, so a fork cannot change them."""
_DEFAULT_VARIABLES = {
    **_STARTING_VARIABLES,
    # No worker has a screen.
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}
_Process = subprocess.Popen[bytes] | ForkedProcess


class LaunchedChild(NamedTuple):
    """A child, and the worker's ends of all that joins the two."""

    process: _Process
    connection: socket.socket
    parent_pipe: int
    """Closing it ends the child."""
    stderr: int
    progress: Progress


class _ChildEnds(NamedTuple):
    """The descriptors that `supervisor.main` takes."""

    parent_pipe: int
    channel: int
    progress: int


def launch() -> LaunchedChild:
    """A child in a new interpreter."""
    return _launch(_execute)


def fork_spare() -> LaunchedChild | None:
    """A child that waits for its first request, or None where a fork would not be like any other.

    It has what the worker has imported, which saves a command most of a child's start. Call it
    before the worker has a thread, a connection or an event loop.
    """
    is_alike = sys.platform == "linux" and _STARTING_VARIABLES.keys() <= os.environ.keys()
    return _launch(_fork) if is_alike else None


def _launch(start: Callable[[_ChildEnds, int], _Process]) -> LaunchedChild:
    connection, theirs = socket.socketpair()
    watched, parent_pipe = os.pipe()
    stderr, written = os.pipe()
    progress_file = Progress.create_file()
    progress = Progress(progress_file)
    progress.cells[SLOT] = NOT_BEGUN
    with theirs:
        process = start(_ChildEnds(watched, theirs.fileno(), progress_file), written)
    for descriptor in (watched, written, progress_file):
        os.close(descriptor)
    os.set_blocking(stderr, False)
    return LaunchedChild(process, connection, parent_pipe, stderr, progress)


def _execute(ends: _ChildEnds, stderr: int) -> _Process:
    return subprocess.Popen(
        [sys.executable, "-P", supervisor.__file__, *map(str, (*ends, *sys.path))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        pass_fds=ends,
        # It stays in our Unix session, since Linux applies priorities only within one.
        process_group=0,
        env=_DEFAULT_VARIABLES | dict(os.environ),
    )


def _fork(ends: _ChildEnds, stderr: int) -> _Process:
    pid = os.fork()
    if pid:
        os.setpgid(pid, pid)
        return ForkedProcess(pid)
    try:  # The fork must never return into the worker's code.
        _become_child(ends, stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _become_child(ends: _ChildEnds, stderr: int) -> None:
    from setproctitle import setproctitle

    setproctitle(f"{sys.executable} {supervisor.__file__}")
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream, descriptor in enumerate((nothing, nothing, stderr)):
        os.dup2(descriptor, stream)
    close_descriptors_except(*ends)
    if ends.parent_pipe in select.select([ends.channel, ends.parent_pipe], [], [])[0]:
        return  # The worker has ended without using it.
    os.environ.update(_DEFAULT_VARIABLES | dict(os.environ))
    sys.argv[:] = [supervisor.__file__]
    np.random.seed()  # Otherwise all forks would draw the same numbers.
    supervisor.main(*ends, list(sys.path))
