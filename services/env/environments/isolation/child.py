"""The worker's handle on one child process."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import SLOT
from scrimmage.services.env.environments.contract import EnvironmentLost, SlotError
from scrimmage.services.env.environments.isolation.opened_files import FileReport, OpenedFiles
from scrimmage.services.env.environments.isolation.protocol import (
    NOT_BEGUN,
    ChildChannel,
    ChildReply,
    SharedFrames,
)
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.calls import Call, Reply

OnMessage = Callable[[str, dict[str, Any]], None]
"""Takes a record's type name and its fields."""

OWN_WORK_SECONDS = 120.0
"""How long a playing child may be silent outside foreign code, as when it compiles kernels."""
_STDERR_BYTES = 2**14
_NOTE_CHARACTERS = 1500
_CRASH_NOISE = re.compile(
    r'^(Extension modules: |  File ".*/environments/(isolation|adapters)/).*\n?', re.M
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_GRACE_SECONDS = 2.0
LOW_PRIORITY = 19
_DEFAULT_VARIABLES = {
    # Each core has a worker of its own, and no worker has a screen.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
    # Otherwise the order of a set of strings, and so an episode, would differ between processes.
    "PYTHONHASHSEED": "0",
}


class ChildProcess:
    """Serves one call at a time, from any thread."""

    def __init__(self, files: OpenedFiles) -> None:
        """The files that the child opens are added to `files`."""
        self.files = files
        ours, theirs = socket.socketpair()
        watched, self._parent_pipe = os.pipe()
        self._stderr, written = os.pipe()
        self._shared = SharedFrames.create()
        self._shared.progress[SLOT] = NOT_BEGUN
        with theirs:
            passed = (watched, theirs.fileno(), self._shared.descriptor)
            program = Path(__file__).with_name("supervisor.py")
            self._process = subprocess.Popen(
                [sys.executable, "-P", program, *map(str, (*passed, *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=written,
                pass_fds=passed,
                # It stays in our Unix session, since Linux applies priorities only within one.
                process_group=0,
                env=_DEFAULT_VARIABLES | dict(os.environ),
            )
        os.close(watched)
        os.close(written)
        os.set_blocking(self._stderr, False)
        self._channel = ChildChannel(ours)
        self._events = select.poll()
        self._events.register(ours, select.POLLIN)
        self._events.register(self._stderr, select.POLLIN)
        self.lock = threading.RLock()
        """Hold it from a call until the frame of its reply has been read."""
        self._killing = threading.Lock()
        self._killed = self.has_low_priority = False
        self._server: list[psutil.Process] = []
        self._queued_seconds = 0.0
        self._stderr_tail = b""

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    def call(self, seconds: float, request: Call[Reply]) -> Reply:
        """The child's answer. It is killed if it spends more than `seconds` on one slot.

        Raises SlotError if this request failed, and EnvironmentLost if the child had gone before.
        """
        with self.lock:
            self.send(request)
            return wire.read(request.reply_type, self.receive(seconds))

    def send(self, record: Any) -> None:
        """A failure is left for `receive` to report."""
        with suppress(OSError):
            self._channel.send(record)

    def receive(self, seconds: float, on_message: OnMessage | None = None) -> Any:
        """The value of the next reply, as for `call`. Other records go to `on_message`."""
        with self.lock:
            if self._killed:
                raise EnvironmentLost("its process has ended")
            reply = self._reply(seconds, on_message)
            if reply.error:
                error = ScrimmageError(*reply.error)
                note = self._stderr_note() if on_message and error.code == "env_failed" else ""
                raise error.reworded(error.message + note)
            if reply.slot_error:
                slot, cause = reply.slot_error
                raise SlotError(slot, cause + self._stderr_note())
            return reply.value

    def resident_bytes(self) -> int:
        """The memory of the process that runs foreign code."""
        with suppress(psutil.Error):
            return sum(process.memory_info().rss for process in self._find_server())
        return 0

    def becomes_idle(self) -> bool:
        """Whether the call in progress, if there is one, ends soon."""
        if idle := self.lock.acquire(timeout=_GRACE_SECONDS):
            self.lock.release()
        return idle

    def lower_priority(self) -> None:
        """Have the operating system prefer other processes. Only root could undo that."""
        if not self.has_low_priority:
            self.has_low_priority = True
            with suppress(OSError):
                os.setpriority(os.PRIO_PGRP, self._process.pid, LOW_PRIORITY)

    def forget_stderr(self) -> None:
        """Discard stderr so far, so that one run's output is not in the next run's error."""
        with self.lock:
            self._stderr_note()

    def shared_like(self, arrays: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        """The shared arrays that the child lays out for arrays of these shapes."""
        with self.lock:
            return arrays if self._killed else self._shared.arrays_like(arrays)

    def stop(self) -> None:
        """End the child and all that it started. If it is idle, it may first tidy up."""
        if self.lock.acquire(blocking=False):
            with suppress(OSError):
                self._channel.socket.shutdown(socket.SHUT_WR)
                self._await_exit()
        else:
            self._kill()
            self.lock.acquire()
        self._release()
        self.lock.release()

    def _find_server(self) -> list[psutil.Process]:
        self._server = self._server or psutil.Process(self._process.pid).children()[:1]
        return self._server

    def _clock(self) -> float:
        """For deadlines. It stands still while a child of low priority waits for a core."""
        if self.has_low_priority:
            with suppress(psutil.Error, OSError):
                for server in self._find_server():
                    nanoseconds = Path(f"/proc/{server.pid}/schedstat").read_text().split()[1]
                    self._queued_seconds = int(nanoseconds) / 1e9
        return time.monotonic() - self._queued_seconds

    def _reply(self, seconds: float, on_message: OnMessage | None) -> ChildReply:
        channel, progress, seen, since = self._channel, self._shared.progress, b"", 0.0
        while True:
            ready = dict(self._events.poll(min(seconds / 10, 0.5) * 1000))
            if self._stderr in ready:
                self._read_stderr()
            if channel.socket.fileno() in ready:
                if not channel.receive():
                    raise self._failure(None)
                for name, fields in channel.inbox:
                    if name == FileReport.__name__:
                        self.files.add(FileReport(**fields).stamps)
                    elif on_message is None or name == ChildReply.__name__:
                        return ChildReply(**fields)
                    else:
                        on_message(name, fields)
                seen = b""
            elif progress.tobytes() != seen:
                seen, since = progress.tobytes(), self._clock()
            elif (waited := self._clock() - since) > seconds:
                is_own_work = on_message is not None and progress[SLOT] == NOT_BEGUN
                if waited > OWN_WORK_SECONDS or not is_own_work:
                    raise self._failure(seconds)

    def _failure(self, deadline: float | None) -> Exception:
        slot, stopped = self._shared.progress[SLOT], self._killed
        if deadline is None:
            self._await_exit()
        self._kill()
        if deadline is None:
            cause = f"its process {_how_it_ended(self._process.returncode)}"
        else:
            cause = f"it did not answer within {deadline:g} s (SCRIMMAGE_STEP_SECONDS)"
        cause += self._stderr_note()
        self._release()
        return EnvironmentLost(cause) if slot == NOT_BEGUN or stopped else SlotError(slot, cause)

    def _await_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)

    def _kill(self) -> None:
        with self._killing:
            if self._killed:
                return
            self._killed = True
            os.close(self._parent_pipe)
            self._await_exit()
            if self._process.returncode is None or self._process.returncode < 0:
                with suppress(OSError):  # The supervisor itself is stuck, or was killed.
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def _release(self) -> None:
        self._kill()
        if self._channel.socket.fileno() >= 0:
            self._channel.socket.close()
            self._shared.close()
            os.close(self._stderr)

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if data := os.read(self._stderr, 2**16):
                self._stderr_tail = (self._stderr_tail + data)[-_STDERR_BYTES:]
            else:
                self._events.unregister(self._stderr)

    def _stderr_note(self) -> str:
        self._read_stderr()
        text, self._stderr_tail = self._stderr_tail.decode(errors="replace"), b""
        text = _CRASH_NOISE.sub("", _COLOURS.sub("", text)).strip()[-_NOTE_CHARACTERS:]
        return f"; its last stderr:\n{text}" if text else ""


def _how_it_ended(code: int) -> str:
    """The supervisor reports a signal as a shell does, as 128 plus its number."""
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code if code < 0 else code - 128).name}"
    return f"exited with status {code}"
