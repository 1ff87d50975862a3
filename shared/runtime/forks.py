"""What a forked process and its parent need, which `subprocess` provides only for a new program."""

import os
import signal
import subprocess
import threading
import time
from itertools import pairwise

_POLL_SECONDS = 0.002


class ForkedProcess:
    """The parent's handle on a fork, with the methods of a `Popen`. Any thread may use it."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self._reaping = threading.Lock()

    def poll(self) -> int | None:
        with self._reaping:
            if self.returncode is None:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout: float | None = None) -> int | None:
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(_POLL_SECONDS)
        return self.returncode

    def terminate(self) -> None:
        self._send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self._send_signal(signal.SIGKILL)

    def _send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)


def close_descriptors_except(*kept: int) -> None:
    """Close every file that a fork has inherited, except these and the standard streams."""
    for low, high in pairwise(sorted({2, *kept, os.sysconf("SC_OPEN_MAX")})):
        os.closerange(low + 1, high)
