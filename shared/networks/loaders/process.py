"""Runs each loader's models in a child process, so that a crash or a hang spares the worker.

The child answers one call at a time, so the call in progress is the one at fault. Only that call
fails. The other models are loaded again, in a new child, when they are next asked.
"""

import hashlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.engine import Forward
from scrimmage.shared.networks.loaders.checkpoint import RawCheckpoint
from scrimmage.shared.networks.loaders.installed import InstalledLoader, to_json
from scrimmage.shared.networks.loaders.model import TRACEBACK_CHARACTERS, ModelCall
from scrimmage.shared.runtime.settings import MB, settings
from scrimmage.shared.runtime.signals import wait_for_own_signal
from scrimmage.shared.runtime.stderr import excerpt

GRACE_SECONDS = 10
"""How much longer than its deadline the worker waits, in case the child's own watchdog fails."""
IDLE_SECONDS = 30
"""How long a child with no model left is kept, since importing its libraries again is slow."""
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * MB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MB),
}
"""glibc then reuses a pass's buffers. Faulting them in again costs a third of a ResNet's pass."""
_OUR_FRAMES = re.compile(
    r'^(Extension modules: |  File "(<frozen |.*/networks/loaders/)).*\n?', re.M
)


class _Child:
    def __init__(self, loader: InstalledLoader, device: str) -> None:
        self.models: set[int] = set()
        self._name = loader.name
        self._scratch = tempfile.mkdtemp(prefix="scrimmage-")
        self._stderr = Path(self._scratch, "stderr")
        self._connection, theirs = Pipe()
        program = [loader.python, "-P", "-m", "scrimmage.shared.networks.loaders.child"]
        with theirs, self._stderr.open("ab") as stderr:
            self._process = subprocess.Popen(
                [*program, str(theirs.fileno()), to_json([loader]), device, self._scratch],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[theirs.fileno()],
                cwd=loader.folder,
                env=_KEEP_FREED_MEMORY | dict(os.environ),
                process_group=0,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: Any) -> Any:
        seconds = settings().step_seconds
        began = time.monotonic()
        os.truncate(self._stderr, 0)
        with suppress(EOFError, OSError):
            self._connection.send_bytes(wire.pack([method, arguments, seconds]))
            if self._connection.poll(seconds + GRACE_SECONDS):
                reply = wire.unpack(self._connection.recv_bytes())
                if "error" in reply:
                    raise ScrimmageError(*reply["error"])
                return reply["result"]
        raise self._failure(seconds if time.monotonic() - began >= seconds else None)

    def stop(self) -> None:
        """End the child, and whatever it started."""
        self._connection.close()
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _failure(self, missed_deadline: float | None) -> ScrimmageError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        printed = _OUR_FRAMES.sub("", self._stderr.read_text(errors="replace")).strip()
        self.stop()
        status = self._process.returncode
        code = "loader_killed" if status == -signal.SIGKILL else "loader_failed"
        if missed_deadline:
            code = "loader_failed"
            cause = f"did not answer within {missed_deadline:g} s (SCRIMMAGE_STEP_SECONDS)"
        elif status < 0:
            wait_for_own_signal(-status)
            cause = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            cause = f"exited with status {status}"
        tail = f":\n{excerpt(printed, TRACEBACK_CHARACTERS)}" if printed else "."
        return ScrimmageError(code, f"The process of the loader {self._name} {cause}{tail}", 422)


class LoaderProcess:
    """One loader's child, which is started when it is needed. Any thread may call it."""

    def __init__(self, loader: InstalledLoader, device: str) -> None:
        self._loader = loader
        self._device = device
        self._child: _Child | None = None
        self._lock = threading.Lock()
        self._sizes: dict[int, tuple[int, int]] = {}

    def load(self, number: int, checkpoint: RawCheckpoint) -> tuple[int, int]:
        """The model's `memory` and `nbytes`."""
        with self._lock:
            self._child_with(number, checkpoint)
            return self._sizes[number]

    def forward(self, number: int, checkpoint: RawCheckpoint, call: ModelCall) -> Forward:
        with self._lock:
            try:
                result = self._child_with(number, checkpoint).call("forward", number, vars(call))
            except ScrimmageError as error:
                if error.code != "loader_killed":
                    raise
                # SIGKILL comes from outside, and may be no fault of this model's.
                result = self._child_with(number, checkpoint).call("forward", number, vars(call))
        return Forward(*result)

    def drop_soon(self, number: int) -> None:
        """Free a model. A finalizer calls this, and must not wait for the lock."""
        threading.Thread(target=self._drop, args=[number], daemon=True).start()

    def _drop(self, number: int) -> None:
        with self._lock, suppress(ScrimmageError):
            self._sizes.pop(number, None)
            if self._child and self._child.is_alive and number in self._child.models:
                self._child.models.remove(number)
                self._child.call("drop", number)
            if self._sizes:
                return
        time.sleep(IDLE_SECONDS)
        with self._lock:
            if self._child and not self._sizes:
                self._child.stop()

    def _child_with(self, number: int, checkpoint: RawCheckpoint) -> _Child:
        if self._child is None or not self._child.is_alive:
            if self._child:
                self._child.stop()
            self._child = _Child(self._loader, self._device)
        if number not in self._child.models:
            self._sizes[number] = tuple(self._child.call("load", number, *checkpoint))
            self._child.models.add(number)
        return self._child


class SupervisedModel:
    """Stands in for a `LoadedModel` in a child, which frees that when this object is collected."""

    waits = True

    def __init__(self, process: LoaderProcess, checkpoint: RawCheckpoint) -> None:
        self._process = process
        self._checkpoint = checkpoint
        self._number = next(_numbers)
        weakref.finalize(self, process.drop_soon, self._number).atexit = False
        self.memory, model_bytes = process.load(self._number, checkpoint)
        self.nbytes = model_bytes + len(checkpoint.data)

    def forward(self, call: ModelCall) -> Forward:
        return self._process.forward(self._number, self._checkpoint, call)


_numbers = itertools.count()
_models: weakref.WeakValueDictionary[object, SupervisedModel] = weakref.WeakValueDictionary()
_processes = cache(LoaderProcess)
_finding = threading.Lock()


def supervised_model(
    loader: InstalledLoader, checkpoint: RawCheckpoint, device: str
) -> SupervisedModel:
    """The checkpoint's model. It is loaded only if nothing in this process holds it already."""
    key = (loader.key, device, hashlib.sha256(checkpoint.data).digest())
    with _finding:
        process = _processes(loader, device)
    model = _models.get(key)
    if model is None:
        model = SupervisedModel(process, checkpoint)
        _models[key] = model
    return model
