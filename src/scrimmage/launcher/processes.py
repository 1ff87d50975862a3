"""The child processes of a stack. None outlives its parent."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from scrimmage.launcher.forking import Fork

STOP_SECONDS = 10
RESTART_SECONDS = 1.0
_PR_SET_PDEATHSIG = 1


@dataclass
class Subprocess:
    name: str
    command: Sequence[str]
    log: Path
    is_ready: Callable[[], bool]
    environment: Mapping[str, str] = field(default_factory=dict)
    pass_fds: Sequence[int] = ()
    health_path: Path | None = None
    """What the watchdog checks: a worker's health file, or a Redis server's socket."""
    directory: str | None = None
    inherited: Mapping[str, str] | None = field(default=None, repr=False)
    """The variables that `environment` is added to, if not those of this process."""
    preempts: bool = True
    """Whether it may take the core from a process that wakes it."""
    stdin: int = subprocess.DEVNULL
    restart_seconds: float = RESTART_SECONDS
    """The least time between two of its starts."""
    prepare: Callable[[], None] | None = None
    """What is done before each of its starts."""
    process: subprocess.Popen[bytes] | Fork | None = None
    started: float = 0.0

    def start(self, fork: bool = False) -> None:
        """`fork` is quicker, and is for a worker that runs in this process's directory."""
        if self.prepare:
            self.prepare()
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = self._fork(log) if fork else self._execute(log)
        self.started = time.monotonic()
        if not self.preempts and sys.platform == "linux":
            with suppress(OSError):
                os.sched_setscheduler(self.process.pid, os.SCHED_BATCH, os.sched_param(0))

    def _fork(self, log: IO[bytes]) -> Fork:
        return Fork(self.command, self.environment, log.fileno(), self.pass_fds, _end_with_parent)

    def _execute(self, log: IO[bytes]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.command,
            cwd=self.directory,
            env={**(os.environ if self.inherited is None else self.inherited), **self.environment},
            stdin=self.stdin,
            stdout=log,
            stderr=log,
            pass_fds=self.pass_fds,
            # Ctrl-C then reaches only the parent, which stops its children in order.
            start_new_session=True,
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        )

    @property
    def exit_status(self) -> int | None:
        return self.process.poll() if self.process else None

    def has_failed_to_start(self) -> bool:
        return self.exit_status is not None

    def output(self) -> list[str]:
        """The lines that it has written since its last start."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace").strip().splitlines()

    def log_tail(self) -> str:
        return "\n".join(self.output()[-8:])

    def terminate(self) -> None:
        if self.process:
            self.process.terminate()

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def restart_if_dead(self) -> bool:
        """Returns whether it restarted."""
        has_waited = time.monotonic() > self.started + self.restart_seconds
        due = self.exit_status is not None and has_waited
        if due:
            self.start()
        return due


def stop(children: Sequence[Subprocess]) -> None:
    processes = [child.process for child in children if child.process]
    for child in children:
        child.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
        time.sleep(0.005)
    for process in processes:
        process.kill()
        process.wait()


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
