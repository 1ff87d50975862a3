"""A wandb run in a process of its own.

wandb keeps its current run in global state, and records the command line. In the user's process it
would share a run with the user's training, and record any `--token`. The child process has neither.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.plotting import optional

_OTHER_RUN = (
    *("WANDB_RUN_ID", "WANDB_RESUME", "WANDB_FORK_FROM", "WANDB_SWEEP", "WANDB_LAUNCH"),
    *("WANDB_SERVICE", "WANDB__SERVICE_TOKEN"),
)
"""The starts of the variables that would attach the child to the user's own run."""
_ACCOUNT = ("mode", "base_url", "api_key", "entity", "root_dir")
"""The settings that are copied from the user's run, so that an offline run keeps this offline."""


class WandbRun:
    def __init__(self, project: str) -> None:
        settings = {"project": project}
        own_run = getattr(sys.modules.get("wandb"), "run", None)
        if own_run is not None:
            settings |= {name: getattr(own_run.settings, name) for name in _ACCOUNT}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={
                name: text for name, text in os.environ.items() if not name.startswith(_OTHER_RUN)
            },
            start_new_session=True,  # Ctrl-C ends a watch, which then finishes the run.
        )
        self._call(settings)

    def log(self, figures: dict[str, float], step: int) -> None:
        self._call([figures, step])

    def finish(self) -> None:
        if self._child.returncode is None:
            # The end is a message, since a process that the user forked may keep the pipe open.
            self._child.communicate("null\n")

    def _call(self, message: Any) -> None:
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=self._child.stdin, flush=True)
        error = json.loads(self._child.stdout.readline() or '["wandb_failed", "wandb has ended."]')
        if error:
            self.finish()
            raise ScrimmageError(*error)


def _serve() -> None:
    """Answer each line of the parent with null, or with an error's code and message."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    messages = map(json.loads, sys.stdin)
    try:
        run = _start(next(messages))
    except ScrimmageError as error:
        print(json.dumps([error.code, error.message]), file=replies)
        return
    with run:
        print("null", file=replies)
        for figures, step in iter(lambda: next(messages, None), None):
            # wandb's own step cannot go back, as it would from one training run to the next.
            for name in figures:
                run.define_metric(name, step_metric="training_step")
            run.log(figures | {"training_step": step})
            print("null", file=replies)


def _start(given: dict[str, Any]) -> Any:
    wandb = optional("wandb", "track")
    try:
        settings = wandb.Settings(console="off", silent=True, sagemaker_disable=True, **given)
        return wandb.init(job_type="eval", save_code=False, settings=settings)
    except (wandb.Error, ValueError) as error:
        raise ScrimmageError("wandb_failed", f"wandb could not start: {error}") from None


if __name__ == "__main__":
    _serve()
