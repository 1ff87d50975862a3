"""One data folder on two machines. Each machine gets the folder's lock, as with `nolock`."""

import json
import subprocess
import sys
from contextlib import nullcontext

import pytest

import scrimmage
from scrimmage.launcher import machines

NFS = "nfs rw,vers=3,local_lock=none"
NO_LOCKS = "nfs rw,vers=3,nolock,local_lock=all"


@pytest.fixture
def data(tmp_path):
    (tmp_path / "my data").mkdir()
    return tmp_path / "my data"


@pytest.fixture
def claim(data, tmp_path, monkeypatch):
    """`claim(host, mount)` claims the folder as a machine that has mounted it in that way."""

    def claim(host, mount):
        point = str(data).replace(" ", r"\040")
        (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nlab:/x {point} {mount} 0 0\n")
        monkeypatch.setattr(machines, "MOUNTS", tmp_path / "mounts")
        monkeypatch.setattr("socket.gethostname", lambda: host)
        return machines.claimed(data)

    return claim


def crash(claim, data):
    with claim:
        left = (data / "machine").read_text()
    (data / "machine").write_text(left)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (NO_LOCKS, NO_LOCKS),
        (NO_LOCKS, NFS),
        (NFS, NO_LOCKS),
        (NFS, "ext4 rw"),
        ("fuse.sshfs rw", "fuse.sshfs rw"),
        ("lustre rw,localflock", "lustre rw,localflock"),
    ],
)
def test_the_second_machine_is_refused_until_the_first_has_stopped(claim, first, second):
    with claim("node1", first):
        for _ in range(2):
            refusal = pytest.raises(scrimmage.ScrimmageError, match="node1 is using")
            with refusal, claim("node2", second):
                pass
    with claim("node2", second):
        pass


@pytest.mark.parametrize(
    ("host", "mount"), [("node1", NO_LOCKS), ("node2", NFS), ("node2", "ext4 rw")]
)
def test_a_crash_needs_no_help_where_the_lock_proves_it(claim, data, host, mount):
    crash(claim("node1", mount), data)
    with claim(host, mount):
        assert json.loads((data / "machine").read_text())["host"] == host


def test_a_command_is_refused_and_told_how_to_take_the_folder_over(claim, data):
    crash(claim("node1", NO_LOCKS), data)
    command = [sys.executable, "-m", "scrimmage", "jobs", f"--data={data}"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode and "node1 is using" in refused.stderr
    assert not (data / "store").exists()
    (data / "machine").unlink()
    subprocess.run(command, check=True)
    assert not (data / "machine").exists()


@pytest.mark.parametrize(
    ("job", "restarts", "takes_over"), [("7", "1", True), ("7", "0", False), ("8", "1", False)]
)
def test_only_a_requeue_of_the_same_slurm_job_takes_a_dead_nodes_folder_over(
    claim, data, monkeypatch, job, restarts, takes_over
):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    crash(claim("node1", NO_LOCKS), data)
    monkeypatch.setenv("SLURM_JOB_ID", job)
    monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
    second = claim("node2", NO_LOCKS)
    machines.take_over_after_requeue(data)
    refusal = pytest.raises(scrimmage.ScrimmageError, match="node1 is using")
    with nullcontext() if takes_over else refusal, second:
        pass
