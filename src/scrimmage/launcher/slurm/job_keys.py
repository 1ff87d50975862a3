"""Idempotency keys with which a requeued command finds the jobs that it had started."""

import hashlib
import json
from pathlib import Path

from scrimmage.launcher.folder import SUBMITTED, explaining
from scrimmage.launcher.slurm.allocation import Allocation


class RequeueKeys:
    """Gives the Nth submission of a request the same key in every attempt of a Slurm job.

    A script that repeats a request on purpose therefore gets a new job. The submissions are
    counted in the data folder, because each command of a script is another process.
    """

    def __init__(self, data: Path, allocation: Allocation, context: object) -> None:
        """`context` is all that a result depends on besides its request, as JSON values."""
        self._data = data
        self._restarts = allocation.restarts
        self._context = json.dumps([allocation.name, context]).encode()

    def __call__(self, request: bytes) -> str:
        digest = hashlib.sha256(self._context + request).hexdigest()[:32]
        line = f"{digest} {self._restarts}\n"
        with explaining(self._data), (self._data / SUBMITTED).open("a+") as submitted:
            submitted.seek(0)
            earlier = submitted.read().count(line)
            submitted.write(line)
        return f"{digest}-{earlier}"
