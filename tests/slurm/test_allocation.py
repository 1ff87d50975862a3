"""What `--slurm` decides from Slurm's variables alone. No Slurm is asked."""

import os
import shlex
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from scrimmage.cli import make_app
from scrimmage.launcher.slurm import allocation, node
from scrimmage.launcher.slurm.allocation import Allocation
from scrimmage.launcher.slurm.job_keys import RequeueKeys
from scrimmage.services.env.environments.plugins.surroundings import Surroundings


@pytest.fixture(autouse=True)
def outside_slurm(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SCRIMMAGE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PATH", str(tmp_path))  # Even a broken check then finds no Slurm.


def refusal(*arguments):
    result = CliRunner().invoke(make_app(), arguments)
    assert result.exit_code == 2
    return result.stderr


@pytest.mark.parametrize(
    "arguments", [["up"], ["compare", "my runs/{algo}/{env}/seed{seed}"], ["run", "a", '$b "c"']]
)
def test_outside_an_allocation_the_sbatch_line_is_shown(arguments, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["/venv/bin/scrimmage", *arguments, "--slurm"])
    line = refusal(*arguments, "--slurm").splitlines()[-1]
    *_, wrapped = subprocess.check_output(
        ["/bin/sh", "-c", f"printf '%s\\n' {line}"], text=True
    ).splitlines()
    assert line.split()[0] == "sbatch"
    assert shlex.split(wrapped) == ["scrimmage", *arguments, "--slurm"]
    assert not (tmp_path / "data").exists()


def test_what_contradicts_it_is_refused(monkeypatch):
    assert "takes no URL" in refusal("status", "--slurm", "--url=http://127.0.0.1:0")
    assert "takes no --redis" in refusal("up", "--slurm", "--no-token")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "Leave srun out" in refusal("status", "--slurm")


def test_each_gpu_that_slurm_gave_gets_a_policy_worker(monkeypatch):
    assert allocation.default_device() == "cpu"
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "2")
    assert node.devices(allocation.default_device()) == ["cuda:0", "cuda:1"]
    assert node.devices("cuda:1") == ["cuda:1"]


def test_only_the_same_submission_of_the_same_job_gets_its_key_again(tmp_path):
    def key(request, job="7", restarts=0, context="plug-in"):
        return RequeueKeys(tmp_path, Allocation("lab", job, restarts), context)(request)

    first, repeated, other = key(b"a"), key(b"a"), key(b"b")
    assert [key(request, restarts=1) for request in (b"b", b"a", b"a")] == [other, first, repeated]
    new = [key(b"a", restarts=1), key(b"a", job="8"), key(b"a", restarts=2, context="edited")]
    assert len({first, repeated, other, *new}) == 6


def test_a_plug_ins_surroundings_are_the_same_on_every_node_but_not_in_every_task():
    def digest(**variables):
        return Surroundings("/work", "python", "/venv", {"SLURM_JOB_ID": "7"} | variables).digest()

    moved = {"SLURMD_NODENAME": "b", "SLURM_RESTART_COUNT": "1", "CUDA_VISIBLE_DEVICES": "3"}
    assert digest(**moved) == digest()
    assert digest(SLURM_ARRAY_TASK_ID="1") != digest() != digest(GRAVITY="3")
