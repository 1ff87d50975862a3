"""Workers that are forks of their supervisor."""

import signal
import subprocess
import sys

import pytest

SUPERVISOR = """
import signal, sys, time
from scrimmage.launcher.forking import INTERPRETER, Fork

signal.signal(signal.SIGTERM, lambda *_: None)
fork = Fork([*INTERPRETER, "--version"], {}, sys.stderr.fileno(), (), lambda: time.sleep(0.2))
fork.terminate()
print(fork.wait())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_a_worker_that_is_stopped_at_once_does_not_use_its_supervisors_handler():
    printed = subprocess.check_output([sys.executable, "-P", "-c", SUPERVISOR], text=True)
    assert int(printed) == -signal.SIGTERM
