"""The worker's handle on one child process."""

import itertools
import os
import pickle
import re
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from scrimmage.services.env.environments.adapters.batch import SLOT
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.launching import LaunchedChild, launch
from scrimmage.services.env.environments.isolation.opened_files import OpenedFiles
from scrimmage.services.env.environments.isolation.protocol import (
    HANDLE,
    NOT_BEGUN,
    ChildRequest,
    Fault,
    Progress,
    Reply,
)
from scrimmage.shared.runtime.signals import wait_for_own_signal
from scrimmage.shared.runtime.stderr import excerpt

OWN_WORK_SECONDS = 120.0
"""How long a child may stand still outside foreign code, as when it compiles kernels."""
_WATCH_SECONDS = 0.2
_STDERR_BYTES = 2**14
_NOTE_CHARACTERS = 1500
_CRASH_NOISE = re.compile(
    # Below its supervisor, a fork's stack has the worker's frames.
    r'^  File ".*/isolation/supervisor\.py".*(\n  File .*)*\n?'
    r'|^(Extension modules: |  File ".*/(environments/(isolation|adapters)|asyncio)/).*\n?',
    re.M,
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
GRACE_SECONDS = 2.0
LOW_PRIORITY = 19


class _Pending(NamedTuple):
    """A request that has no reply yet."""

    handle: int
    seconds: float
    reply: Future[Reply]


class ChildProcess:
    """Takes requests from any thread. A thread of its own reads the replies and keeps deadlines."""

    def __init__(self, files: OpenedFiles, child: LaunchedChild | None = None) -> None:
        """Takes over `child`, or else launches one. The files that it opens go into `files`."""
        self.files = files
        self.listeners: dict[int, Callable[[ChildRequest], object]] = {}
        """By handle, who takes the child's own requests. They are called on the reading thread."""
        self.has_low_priority = False
        self._process, self._socket, self._parent_pipe, self._stderr, progress = child or launch()
        self._events = select.poll()
        self._events.register(self._socket, select.POLLIN)
        self._events.register(self._stderr, select.POLLIN)
        self._lock = threading.RLock()
        """Guards sending, and the change from alive to ended."""
        self._numbers = itertools.count()
        self._pending: dict[int, _Pending] = {}
        self._slow_sender = ThreadPoolExecutor(1)
        self._slow_send: Future[None] | None = None
        self._end: Fault | None = None
        """How the child ended, once it has."""
        self._killing = threading.Lock()
        self._killed = False
        self._server: list[psutil.Process] = []
        self._queued_seconds = 0.0
        self._stderr_tail = b""
        self._reader = threading.Thread(target=self._watch, args=[progress], daemon=True)
        self._reader.start()

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    def request(
        self, seconds: float, handle: int, method: Callable[..., Any], *args: Any
    ) -> Future[Reply]:
        """Call a method of `ChildServer`. If the child ends first, the reply holds that fault.

        The child is killed if this handle's foreign code spends more than `seconds` on one slot.
        """
        request = ChildRequest(next(self._numbers), handle, pickle.dumps((method, args)))
        reply: Future[Reply] = Future()
        reply.set_running_or_notify_cancel()  # Its deadline holds even if its caller gives up.
        with self._lock:
            if self._end:
                reply.set_result(Reply(request.number, fault=self._end))
            else:
                self._pending[request.number] = _Pending(handle, seconds, reply)
                self.send(request)
        return reply

    def send(self, record: ChildRequest | Reply) -> None:
        """This never blocks: a child that hangs stops reading, so a thread sends what is left."""
        data = memoryview(protocol.encode(record))
        with self._lock:
            if self._end:
                return
            if self._slow_send is None or self._slow_send.done():
                with suppress(OSError):
                    data = data[self._socket.send(data, socket.MSG_DONTWAIT) :]
            if data:
                self._slow_send = self._slow_sender.submit(self._socket.sendall, data)

    def resident_bytes(self) -> int:
        """The memory of the process that runs foreign code."""
        with suppress(psutil.Error):
            return sum(process.memory_info().rss for process in self._find_server())
        return 0

    def lower_priority(self) -> None:
        """Have the operating system prefer other processes. Only root could undo that."""
        if not self.has_low_priority:
            self.has_low_priority = True
            with suppress(OSError):
                os.setpriority(os.PRIO_PGRP, self._process.pid, LOW_PRIORITY)

    def forget_stderr(self) -> None:
        """Discard stderr so far, so that one run's output is not in the next run's error."""
        self._stderr_tail = b""

    def stop(self) -> None:
        """End the child and all that it started. If it is idle, it may first tidy up."""
        if not self._pending:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
                self._await_exit()
        self._kill()
        self._reader.join()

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

    def _watch(self, progress: Progress) -> None:
        """The reading thread. When the child has ended, it tells all who wait, and tidies up."""
        try:
            missed_deadline = self._read_records(progress)
        except Exception:  # Foreign code has written to the socket.
            missed_deadline = None
        fault = self._end_process(progress, missed_deadline)
        with self._lock:
            self._end = fault
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._slow_sender.shutdown()
        self._socket.close()
        os.close(self._stderr)
        while self._pending:
            number, pending = self._pending.popitem()
            pending.reply.set_result(Reply(number, fault=fault))

    def _read_records(self, progress: Progress) -> float | None:
        """Read until the child ends. If it hangs, return the deadline that it missed."""
        inbox = protocol.Inbox(self._socket)
        seen = b""
        since = 0.0
        while True:
            ready = dict(self._events.poll(_WATCH_SECONDS * 1000))
            if self._stderr in ready:
                self._read_stderr()
            if self._socket.fileno() in ready:
                if not inbox.receive():
                    return None
                for record in inbox:
                    self._deliver(record)
                seen = b""
            elif self._process.poll() is not None:
                return None
            elif progress.cells.tobytes() != seen or not self._pending:
                seen = progress.cells.tobytes()
                since = self._clock()
            else:
                deadline = self._deadline(memoryview(seen).cast("q"))
                if self._clock() - since > deadline:
                    return deadline

    def _deadline(self, cells: memoryview) -> float:
        """How long the progress cells may stay as they are."""
        if cells[SLOT] == NOT_BEGUN:
            return OWN_WORK_SECONDS
        with self._lock:
            own = [each.seconds for each in self._pending.values() if each.handle == cells[HANDLE]]
        return max(own, default=OWN_WORK_SECONDS)

    def _deliver(self, record: protocol.Record) -> None:
        if isinstance(record, Reply):
            if record.fault:
                cause, *place = record.fault
                record.fault = Fault._make([cause + self._stderr_note(), *place])
            elif record.error and record.error[0] == "env_failed":
                record.error[1] += self._stderr_note()
            with self._lock:
                pending = self._pending.pop(record.number)
            pending.reply.set_result(record)
        elif isinstance(record, protocol.FileReport):
            self.files.add(record.stamps)
        elif listener := self.listeners.get(record.handle):
            listener(record)

    def _end_process(self, progress: Progress, missed_deadline: float | None) -> Fault:
        was_stopped = self._killed
        if missed_deadline is None:
            self._await_exit()
        self._kill()
        if missed_deadline is None:
            assert self._process.returncode is not None
            if not was_stopped:
                wait_for_own_signal(_signal_of(self._process.returncode))
            cause = f"its process {_how_it_ended(self._process.returncode)}"
        else:
            cause = f"it did not answer within {missed_deadline:g} s (SCRIMMAGE_STEP_SECONDS)"
        slot = progress.cells[SLOT]
        culprit = None if slot == NOT_BEGUN or was_stopped else progress.cells[HANDLE]
        return progress.fault(cause + self._stderr_note(), culprit, slot)

    def _await_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)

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

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if data := os.read(self._stderr, 2**16):
                self._stderr_tail = (self._stderr_tail + data)[-_STDERR_BYTES:]
            else:
                self._events.unregister(self._stderr)

    def _stderr_note(self) -> str:
        self._read_stderr()
        text = self._stderr_tail.decode(errors="replace")
        self.forget_stderr()
        text = excerpt(_CRASH_NOISE.sub("", _COLOURS.sub("", text)), _NOTE_CHARACTERS)
        return f"; its last stderr:\n{text}" if text else ""


def _signal_of(code: int) -> int:
    """The supervisor reports a signal as a shell does, as 128 plus its number."""
    return -code if code < 0 else code - 128


def _how_it_ended(code: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(_signal_of(code)).name}"
    return f"exited with status {code}"
