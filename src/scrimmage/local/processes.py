"""Processes that help the caller's own to play a long job.

Each is a new interpreter that gets the job's inputs through cloudpickle, so it never runs the
caller's script again. It exits when its standard input closes, however the caller ends.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

import cloudpickle
import numpy as np

from scrimmage.local.inputs import Inputs
from scrimmage.local.playing import LocalPlayer
from scrimmage.local.tracebacks import users_error
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as own; own.main()"
_VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "SDL_VIDEODRIVER": "dummy"}
"""Each core has a process of its own, and none opens a window."""


class SampleEpisodes(NamedTuple):
    """Episodes that a new process must repeat. It lacks what the caller changed in a module."""

    plan: Plan
    shard: Shard
    digest: Any


class ProcessReply(NamedTuple):
    """From a process to the caller. The first one says that it is ready."""

    slots: int
    played: dict[int, Outcomes]


class PlayerProcess:
    """The caller's handle on one process."""

    def __init__(self, setup: bytes, inbox: "Inbox") -> None:
        """`setup` is the pickled inputs, plan and sample. Its messages are put in `inbox`."""
        self.slots = 0
        """How many episodes it would like to play at once, which is 0 until it is ready."""
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_VARIABLES | dict(os.environ),
            start_new_session=True,  # Ctrl-C reaches only the caller, which ends the process.
        )
        self._relay = threading.Thread(target=self._serve, args=(setup, inbox), daemon=True)
        self._relay.start()

    def add(self, shard: Shard) -> None:
        self._send(shard)

    def finish(self) -> None:
        """Ask an idle process to close its environments and exit."""
        self._send(None)

    def close(self, deadline: float) -> None:
        """End the process and all that it started, after waiting until this `time.monotonic()`."""
        try:
            self._relay.join(max(deadline - time.monotonic(), 0))
        finally:
            _kill_group(self._process.pid)
            self._process.kill()
        self._relay.join(timeout=1)
        with suppress(OSError), self._process:  # This closes its pipes, and waits for its end.
            pass

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `_serve` reports the death of the process.
            _write(self._process.stdin, message)

    def _serve(self, setup: bytes, inbox: "Inbox") -> None:
        assert self._process.stdout
        self._send(setup)
        _read_all(self._process.stdout, lambda message: inbox.put((self, message)))
        message = f"A process that played episodes ended with exit code {self._process.wait()}."
        inbox.put((self, ScrimmageError("env_failed", message, 422)))


Inbox = SimpleQueue[tuple[PlayerProcess, ProcessReply | BaseException]]


def main() -> None:
    """The program of a process. What users' code prints goes to the standard error."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    received: SimpleQueue[Any] = SimpleQueue()

    def receive() -> None:
        _read_all(requests, received.put)
        _kill_group(os.getpid())
        os._exit(0)

    threading.Thread(target=receive, daemon=True).start()
    try:
        _play(received, replies)
    except BaseException as error:
        _write(replies, _portable(users_error(error)))
    sys.stdout.flush()
    os._exit(0)


def _play(received: SimpleQueue[Any], replies: IO[bytes]) -> None:
    inputs: Inputs
    inputs, plan, sample = pickle.loads(received.get())
    with closing(LocalPlayer(inputs, sample.plan)) as player:
        if not np.array_equal(player.play(sample.shard).digest, sample.digest):
            raise RuntimeError("its episodes differ from those of this process")
    player = LocalPlayer(inputs, plan)
    slots = 0
    unfinished = 0
    played: dict[int, Outcomes] = {}
    while True:
        if played or player.slots > slots:
            slots = player.slots
            _write(replies, ProcessReply(slots, played))
        while not unfinished or not received.empty():
            shard = received.get()
            if shard is None:
                player.close()
                return
            player.add(shard)
            unfinished += 1
        played = player.advance()
        unfinished -= len(played)


def _portable(error: BaseException) -> BaseException:
    """`error` in a form that can be pickled, with its traceback as a note."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    try:
        copy = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError("".join(traceback.format_exception_only(error)))
    copy.add_note(f"It was raised in another process:\n{frames.rstrip()}")
    return copy


def _kill_group(leader: int) -> None:
    """Kill a process with the simulators that it started, where the system has process groups."""
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _write(pipe: IO[bytes], message: object) -> None:
    cloudpickle.dump(message, pipe)
    pipe.flush()


def _read_all(pipe: IO[bytes], take: Callable[[Any], None]) -> None:
    with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            take(pickle.load(pipe))
