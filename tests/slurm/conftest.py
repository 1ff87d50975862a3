"""Batch jobs on a real Slurm of two nodes, which are this machine. `SLURM_CONF` names it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.cluster import until
from tests.conftest import ROOT, required

MANUAL = (ROOT / "docs/guides/cluster.md").read_text()
SCRIPTS = {
    name: script
    for script, name in re.findall(r"```sh\n(#!/bin/sh\n# (\S+)\n.*?)```", MANUAL, re.DOTALL)
}
WAIT_SECONDS = 200


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Project:
    """A user's working folder, with the manual's scripts and the files that they name."""

    def __init__(self, folder):
        self.folder = folder
        for name in ("begun", "tmp"):
            (folder / name).mkdir()
        for name, script in SCRIPTS.items():
            (folder / name).write_text(script)
        shutil.copy(Path(__file__).with_name("my_envs.py"), folder)
        shutil.copy(ROOT / "examples/plugins/nim.py", folder)
        for algorithm in ("a2c", "ppo"):
            for seed in ("seed0", "seed1"):
                trained = ROOT / "examples/runs" / algorithm / "CartPole-v1" / seed
                run = folder / "runs" / algorithm / "pole" / seed
                run.mkdir(parents=True)
                shutil.copy(trained / "model_8192_steps.zip", run / "model.zip")
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TMPDIR": str(folder / "tmp"),
            "SCRIMMAGE_DATA": str(folder / "data"),
            "SCRIMMAGE_LEASE_SECONDS": "3",
            "SCRIMMAGE_STEP_SECONDS": "600",
        }
        self.jobs = []

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def submit(self, *arguments):
        self.jobs.append(Job(self, self.run("sbatch", "--parsable", *arguments).strip()))
        return self.jobs[-1]

    def begun(self, env, attempt=0):
        """How many episodes each node has begun."""
        files = self.folder.glob(f"begun/{env}.{attempt}.*")
        return {path.suffix[1:]: path.stat().st_size for path in files}

    def processes(self):
        """All that its jobs have started, which work in this folder or in its `TMPDIR`."""
        return [
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            if (process.info["cwd"] or "").startswith(str(self.folder))
        ]


class Job:
    def __init__(self, project, job_id):
        self.project = project
        self.id = job_id

    @property
    def output(self):
        files = sorted(self.project.folder.glob(f"slurm-{self.id}*.out"))
        return "".join(path.read_text() for path in files)

    @property
    def data(self):
        return next(self.project.folder.glob(f"data/slurm/*-{self.id}"))

    def is_queued(self):
        """Whether it waits, runs or is being cleaned up."""
        return bool(slurm("squeue", "--noheader", f"--jobs={self.id}"))

    def until(self, condition):
        """Wait for something that the job does while it runs."""

        def happened():
            assert self.is_queued(), self.output
            return condition()

        return until(happened, WAIT_SECONDS, 0.2)

    def end(self):
        """Wait for its end, and for all of its processes to go. Returns its final state."""
        until(lambda: not self.is_queued(), WAIT_SECONDS, 0.2)
        until(lambda: not self.project.processes(), 30, 0.2)
        states = slurm("squeue", "--noheader", "--states=all", f"--jobs={self.id}", "--format=%T")
        return " ".join(sorted(set(states.split())))

    def step_on(self, node):
        steps = slurm("squeue", "--noheader", "--steps", f"--jobs={self.id}", "--format=%i %N %j")
        found = [step.split()[0] for step in steps.splitlines() if f" {node} scrimmage" in step]
        return found[0] if found else None


@contextmanager
def new_project():
    required(os.environ.get("SLURM_CONF"), "needs SLURM_CONF, of a Slurm with two nodes here")
    # pytest's own folders have paths too long for the sockets in `TMPDIR`.
    with tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp") as folder:
        project = Project(Path(folder))
        try:
            yield project
        finally:
            for job in project.jobs:
                with suppress(subprocess.CalledProcessError):
                    slurm("scancel", job.id)
                job.end()


@pytest.fixture
def project():
    with new_project() as made:
        yield made
