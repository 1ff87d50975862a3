"""A stack that a command starts forks its first workers from the supervisor."""

import shutil
import subprocess
import sys

import psutil
import pytest

import scrimmage
from scrimmage.launcher.folder import SOCKETS_LINK
from tests.cluster import until


def test_a_forked_worker_shows_its_roles_and_keeps_none_of_the_supervisors_files(client):
    for worker in client.status().workers:
        process = psutil.Process(worker.pid)
        assert f"serve {' '.join(worker.roles)}" in " ".join(process.cmdline())
        assert any(file.path.endswith("stack.lock") for file in process.parent().open_files())
        assert not any(file.path.endswith("stack.lock") for file in process.open_files())
        listening = [s for s in process.net_connections("tcp") if s.status == psutil.CONN_LISTEN]
        assert bool(listening) == ("gateway" in worker.roles)


@pytest.mark.slow
def test_a_forked_worker_is_restarted_and_ends_with_the_supervisor(tmp_path):
    with scrimmage.connect(data=tmp_path, workers=1) as client:
        before = client.run("CartPole-v1", "random", episodes=4)
        first = {worker.roles[0]: psutil.Process(worker.pid) for worker in client.status().workers}
        first["env"].kill()
        until(lambda: not first["env"].is_running())
        assert client.run("CartPole-v1", "random", episodes=4).players == before.players
        family = (supervisor := first["grader"].parent()).children()
        sockets = (tmp_path / SOCKETS_LINK).resolve()
        supervisor.kill()
        until(lambda: not any(map(_is_alive, family)))
        shutil.rmtree(sockets)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


PLUGIN = """
import ctypes
from scrimmage.plugins import bot

@bot("hashing")
def hashing(observation, mask, rng):
    return hash(str(observation[:1])) % 2

@bot("crashing")
def crashing(observation, mask, rng):
    ctypes.string_at(0)
"""


@pytest.mark.slow
def test_a_forked_child_plays_and_crashes_as_a_new_interpreter_does(tmp_path):
    plugin = tmp_path / "bots.py"
    plugin.write_text(PLUGIN)
    with scrimmage.connect(data=tmp_path / "data", workers=1, plugins=[str(plugin)]) as client:
        worker = next(psutil.Process(w.pid) for w in client.status().workers if "env" in w.roles)
        (forked,) = worker.children()
        assert "-P" not in forked.cmdline()
        before = client.run("cartpole", "bot:hashing", episodes=8)
        assert worker.children() == [forked]
        with pytest.raises(scrimmage.ScrimmageError, match="SIGSEGV") as crash:
            client.run("cartpole", "bot:crashing", episodes=1)
        assert "in crashing" in str(crash.value)
        assert "launcher" not in str(crash.value)
        assert client.run("cartpole", "bot:hashing", episodes=8).players == before.players
        assert forked not in worker.children()


BLAS_KERNEL = """
import sys, numba, numpy as np
from scrimmage.launcher.forking import _set_up_numba

_set_up_numba()
assert "scipy.linalg" not in sys.modules
print(numba.njit(lambda x: np.dot(x, x))(np.arange(4.0)))
"""


@pytest.mark.slow
def test_a_kernel_can_use_blas_though_the_supervisor_did_not_import_it():
    assert subprocess.check_output([sys.executable, "-c", BLAS_KERNEL]) == b"14.0\n"
