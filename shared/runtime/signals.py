"""Telling a child's crash from the end of the whole batch job or service that it belongs to."""

import signal
import time

OWN_SIGNAL_SECONDS = 1.0


def wait_for_own_signal(killed_by: int) -> None:
    """Pause before a child's death is reported, if the signal `killed_by` came from outside.

    Slurm and systemd signal all processes of a job in turn, so a child may die just before its
    worker. Reporting that at once would fail a job which another worker or a requeue could finish.
    """
    if killed_by in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(OWN_SIGNAL_SECONDS)
