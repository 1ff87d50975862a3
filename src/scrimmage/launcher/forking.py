"""Starts a worker as a fork of the supervisor, so that what all workers import is imported once."""

import gc
import os
import runpy
import signal
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from scrimmage.shared.runtime.forks import ForkedProcess, close_descriptors_except

INTERPRETER = (sys.executable, "-P", "-m", "scrimmage")
"""-P keeps a user's files in the working directory from shadowing our imports."""
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""Each core has a worker, so more threads would only compete."""
_COMMON = (
    "cli.services",
    "launcher.serve",
    "shared.admission.jobs",
    "shared.store.sessions.records",
)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_BLAS = "scipy.linalg.cython_blas"


def can_fork() -> bool:
    """Whether this process finds modules as a worker would, on a system where forking is safe."""
    return sys.platform == "linux" and bool(sys.flags.safe_path)


class Fork(ForkedProcess):
    """A fork of this process that runs a command of `INTERPRETER`."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        log: int,
        pass_fds: Sequence[int],
        prepare: Callable[[], None],
    ) -> None:
        _import_common(plays="env" in command)
        sys.stdout.flush()
        # The supervisor's handlers would swallow a signal that reached the fork at once.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        super().__init__(os.fork())
        if self.pid:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            return
        # It must never return, or it would stop the stack as the supervisor does at its end.
        try:
            prepare()
            _detach(log, pass_fds)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _run(command, environment)
        except SystemExit as stop:
            os._exit(stop.code if isinstance(stop.code, int) else 1)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)


def _import_common(plays: bool) -> None:
    """Import what all workers need. For a worker that `plays` episodes, import and set up more."""
    os.environ.update(ONE_THREAD)  # numpy reads these as it is imported.
    gc.disable()
    for name in _COMMON:
        import_module(f"scrimmage.{name}")
    _build_validators()
    if plays:
        import_module("scrimmage.services.env.worker")
        import_module("numpy.ma")  # `np.unique` imports it, so each worker and child would.
        _set_up_numba()
    # A fork that collected the supervisor's garbage could close descriptors that it has reused.
    gc.freeze()
    gc.enable()


def _build_validators() -> None:
    """Build the validators that every job needs, so that no worker does so while a job waits."""
    from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
    from scrimmage.shared.contracts.jobs.plans import Plan
    from scrimmage.shared.contracts.policies.records import StoredPolicy
    from scrimmage.shared.contracts.requests.runs import RunRequest

    for model in (EnvChoice, EnvSpec, Plan, StoredPolicy, RunRequest):
        model.model_rebuild()


def _set_up_numba() -> None:
    """numba imports `scipy.linalg` only to learn that it is installed, which takes 0.1 s.

    scipy is a dependency, so an empty module gives numba the same answer. A kernel that uses BLAS
    later imports the real one.
    """
    placeholder = ModuleType(_BLAS)
    sys.modules.setdefault(_BLAS, placeholder)
    try:
        import_module("scrimmage.shared.runtime.jit").set_up_numba()
    finally:
        if sys.modules[_BLAS] is placeholder:
            del sys.modules[_BLAS]


def _detach(log: int, pass_fds: Sequence[int]) -> None:
    """Keep none of the supervisor's signal handlers, sockets or locks."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    os.setsid()
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    close_descriptors_except(*pass_fds)


def _run(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    from setproctitle import setproctitle

    from scrimmage.shared.runtime.settings import settings

    setproctitle(" ".join(command))
    os.environ.update(environment)
    settings.cache_clear()
    sys.argv[1:] = command[len(INTERPRETER) :]
    runpy.run_module("scrimmage", run_name="__main__")
    sys.exit(0)
