"""What Slurm has given to the job that this process belongs to."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scrimmage.launcher.folder import SLURM_JOBS, data_folder
from scrimmage.shared.contracts.errors import ScrimmageError

ASK_SECONDS = 120
"""How long Slurm's controller may take to answer."""


@dataclass(frozen=True)
class Allocation:
    cluster: str
    job_id: str
    restarts: int
    """How often the job has been requeued."""

    @property
    def name(self) -> str:
        """The job's name among those of all clusters that share a file system."""
        return f"{self.cluster}-{self.job_id}"

    def data_folder(self, given: str | os.PathLike[str] | None) -> Path:
        """The folder that was given, or else the job's own, within the usual data folder."""
        return data_folder(given or data_folder(None) / SLURM_JOBS / self.name)

    def nodes(self) -> list[str]:
        """The nodes that the job has now. Slurm's variables still name those that it has lost."""
        # For the first task of an array, `squeue` lists the other tasks too.
        jobs = _ask("squeue", "--noheader", f"--jobs={self.job_id}", "--format=%A %N")
        for job in jobs:
            job_id, _, nodes = job.partition(" ")
            if job_id == self.job_id and nodes:
                return _ask("scontrol", "show", "hostnames", nodes)
        raise ScrimmageError("slurm_failed", f"Slurm job {self.job_id} is not running.", 503)


def current() -> Allocation | None:
    if not os.environ.get("SLURM_JOB_ID"):
        return None
    return Allocation(
        os.environ.get("SLURM_CLUSTER_NAME", "cluster"),
        os.environ["SLURM_JOB_ID"],
        int(os.environ.get("SLURM_RESTART_COUNT", "0")),
    )


def required() -> Allocation:
    """The allocation that `--slurm` spreads this command over."""
    allocation = current()
    if allocation is None:
        message = (
            "This is not a Slurm job, so there are no nodes to use. Submit it as one:\n"
            f"  sbatch --nodes 2 --exclusive --wrap {_quoted(_own_command())}"
        )
        raise ScrimmageError("no_allocation", message)
    if os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        message = (
            "srun has started several copies of this command. Leave srun out: one copy starts "
            "the workers on every node."
        )
        raise ScrimmageError("bad_option", message)
    return allocation


def gpus() -> int:
    """How many GPUs Slurm has given to this process, on its own node."""
    return int(os.environ.get("SLURM_GPUS_ON_NODE") or 0)


def default_device() -> str:
    return "cuda" if gpus() else "cpu"


def _own_command() -> str:
    program, *arguments = sys.argv
    path = Path(program)
    is_ours = path.name == "scrimmage" or path.match("scrimmage/__main__.py")
    return shlex.join(["scrimmage", *arguments] if is_ours else sys.orig_argv)


def _quoted(command: str) -> str:
    """Double quotes are easier to read around single ones, but a shell expands some text there."""
    return shlex.quote(command) if set(command) & set('"$`\\!') else f'"{command}"'


def _ask(*command: str) -> list[str]:
    # These variables hold a user's own filters, such as a default partition.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=ASK_SECONDS, env=variables
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ScrimmageError("slurm_failed", f"Cannot run {command[0]}: {error}", 503) from None
    if done.returncode:
        raise ScrimmageError("slurm_failed", f"{command[0]} failed: {done.stderr.strip()}", 503)
    return done.stdout.splitlines()
