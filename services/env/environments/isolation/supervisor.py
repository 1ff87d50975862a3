"""The program that a worker starts: it forks the server of foreign code, and clears up after it.

It runs no foreign code itself, so it acts even when the server hangs. It kills all its descendants
when the server exits or the worker's pipe closes, which happens however the worker ends.
"""

import contextlib
import gc
import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36


def main(parent_pipe: int, channel: int, progress: int, paths: list[str]) -> None:
    _adopt_orphans()
    woken, wake = os.pipe()
    server = os.fork()
    if server == 0:
        for descriptor in (parent_pipe, woken, wake):
            os.close(descriptor)
        sys.path[:] = paths
        gc.disable()  # Imports make almost no garbage. The server turns it on again.
        from scrimmage.services.env.environments.isolation.server import serve

        serve(channel, progress)
        os._exit(0)  # Threads that foreign code started must not keep it alive.
    os.close(channel)
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(server, signal.SIGKILL))
    code = _wait(server, parent_pipe, woken)
    _kill_descendants()
    os._exit(code if code >= 0 else 128 - code)


def _adopt_orphans() -> None:
    """On Linux, become the parent of orphaned descendants, so that even daemons can be killed."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _wait(server: int, parent_pipe: int, woken: int) -> int:
    """The server's exit code, or 0 once the worker's pipe has closed."""
    events = select.poll()
    for descriptor in (parent_pipe, woken):
        events.register(descriptor, select.POLLIN)
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == server:
            return os.waitstatus_to_exitcode(status)
        if pid == 0:
            if parent_pipe in dict(events.poll()):
                return 0
            os.read(woken, 4096)


def _kill_descendants() -> None:
    with contextlib.suppress(ChildProcessError):  # This error means that no child is left.
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                import psutil

                for process in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        process.kill()
                os.wait()
    if sys.platform != "linux" and os.fork() == 0:  # Orphans are found only by their group.
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
