"""Workers that come, go and differ."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import scrimmage
from scrimmage.services.grader.worker import MAX_JOBS
from scrimmage.shared.networks.description import write_mlp
from scrimmage.shared.store import keys
from tests.chaos.workloads import CARTPOLE
from tests.cluster import Cluster, until
from tests.conftest import ROOT

pytestmark = pytest.mark.slow
RUN = {"episodes": 20_000, "actions": "sample", "max_steps": 60}


def totals(client, meter):
    """A meter's total so far, by process id."""
    return {worker.pid: worker.totals.get(meter, 0) for worker in client.status().workers}


def held(store, stream):
    return store.xpending(stream, keys.GROUP)["pending"] if store.exists(stream) else 0


@pytest.fixture(scope="module")
def cluster():
    """No lease runs out here, so work that moves was handed back."""
    with Cluster(lease_seconds=3600) as started:
        started.start("gateway", "grader", "env", "policy")
        yield started


def test_sigterm_hands_work_back_and_a_newcomer_takes_it(cluster):
    client, store = cluster.connect(), cluster.redis()
    _, grader, env, _ = cluster.workers
    expected = client.run("cartpole", CARTPOLE, **RUN)
    run = client.run("cartpole", CARTPOLE, **RUN, wait=False)
    until(lambda: held(store, keys.job(run.id).shards))
    for worker in (env, grader):
        cluster.kill(worker, signal.SIGTERM)
        assert worker.exit_status == 0
    assert client.get(run).status == "running"
    assert {role for worker in client.status().workers for role in worker.roles} == {
        "gateway",
        "policy",
    }
    cluster.restart(env, grader)
    assert client.wait(run).players == expected.players


def test_a_run_goes_only_to_workers_that_have_its_environment(cluster):
    client, plain = cluster.connect(), cluster.workers[2].process.pid
    (special,) = cluster.start("env", arguments=[f"--plugin={ROOT}/examples/plugins/nim.py"])
    before = totals(client, "env.steps")[plain]
    run = client.run("nim", ["bot:perfect", "random"], episodes=200)
    until(lambda: totals(client, "env.steps")[special.process.pid] == run.steps)
    assert totals(client, "env.steps")[plain] == before

    stranded = [
        client.run("nim", ["random", "random"], episodes=10**6, wait=False) for _ in range(MAX_JOBS)
    ]
    behind = client.run("tictactoe", ["random", "random"], wait=False)
    until(lambda: "Every grader" in (client.get(behind).waiting_for or ""))
    cluster.kill(special, signal.SIGTERM)
    until(lambda: "There is no environment 'nim'" in (client.get(stranded[0]).waiting_for or ""))
    until(lambda: client.get(behind).status == "done")
    for run in stranded:
        client.delete(run)


def test_a_second_policy_worker_shares_a_heavy_network(cluster, tmp_path):
    client, first = cluster.connect(), cluster.workers[3]
    chance, heavy = np.random.default_rng(0), tmp_path / "heavy.safetensors"
    shapes = [(512, 4), (512, 512), (2, 512)]
    heavy.write_bytes(write_mlp([(chance.normal(size=s), np.zeros(s[0])) for s in shapes]))
    run = client.run("cartpole", heavy, episodes=10**7, wait=False)
    until(lambda: client.status().bottleneck == "policy")
    (second,) = cluster.start("policy")
    until(lambda: totals(client, "policy.rows")[second.process.pid])
    before, pids = totals(client, "policy.rows"), (first.process.pid, second.process.pid)

    def shares():
        now = totals(client, "policy.rows")
        rows = np.array([now[pid] - before[pid] for pid in pids])
        return rows.sum() > 200_000 and (rows / rows.sum()).tolist()

    assert min(until(shares)) > 0.2
    client.delete(run)


def test_up_restarts_what_dies_and_tells_its_own_commands_the_token(tmp_path):
    command = [sys.executable, "-m", "scrimmage", "up", "--port=0", "--workers=1", "--token=t"]
    with subprocess.Popen([*command, f"--data={tmp_path}"], stdout=subprocess.PIPE) as up:
        try:
            url = up.stdout.readline().split()[-1].decode()
            with scrimmage.connect(url) as stranger, pytest.raises(scrimmage.ScrimmageError):
                stranger.status()
            with scrimmage.connect(data=tmp_path) as client:
                for worker in client.status().workers:
                    os.kill(worker.pid, signal.SIGKILL)
                assert client.run("tictactoe", ["random", "random"]).status == "done"
        finally:
            up.terminate()
        assert up.stdout.read().count(b"was restarted") == 3
