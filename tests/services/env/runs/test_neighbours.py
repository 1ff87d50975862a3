"""No job harms another: by being slow, by exhausting memory, or by outgrowing the cache."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
from onnx import parser

from benchmarks.crowding import large_network
from scrimmage import ScrimmageError
from scrimmage.services.env.environments.foreign import load_plugins
from scrimmage.services.env.environments.isolation.child import ChildProcess
from scrimmage.services.env.environments.isolation.opened_files import OpenedFiles
from scrimmage.services.env.environments.isolation.server import ChildServer
from scrimmage.services.env.runs.network_groups import NetworkGroups
from scrimmage.shared.contracts.jobs.plans import RANDOM, Policy
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.runtime.settings import MB
from scrimmage.shared.runtime.sources import digest
from scrimmage.shared.store import keys
from tests.chaos.workloads import retry_unavailable
from tests.cluster import Cluster, until
from tests.conftest import ROOT

CARTPOLE = ROOT / "examples" / "cartpole_ppo.zip"
HEAD = '<ir_version: 9, opset_import: ["" : 18]> g (float[N, 4] obs) => (float[N, 2] logits) '
GREEDY_FOR_MEMORY = """{
    rows = Shape<end = 1>(obs)
    depth = Constant<value = int64[1] {16}>()
    cube = Concat<axis = 0>(rows, rows, rows, depth)
    filled = ConstantOfShape<value = float[1] {1}>(cube)
    total = ReduceSum<keepdims = 0>(filled)
    weights = Constant<value = float[4, 2] {1, 0, 0, 1, 0, 0, 0, 0}>()
    scaled = Mul(obs, total)
    logits = MatMul(scaled, weights)
}"""
"""Its memory grows with the cube of the batch: 2 MB in the upload's trial, and 1 GB for 256."""


@contextmanager
def killing_what_grows(cluster, workers, megabytes=700):
    """What the kernel and a supervisor do to a process that outgrows its memory."""
    stop, deaths = threading.Event(), []

    def watch(worker):
        while not stop.wait(0.005):
            with suppress(psutil.Error):
                if psutil.Process(worker.process.pid).memory_info().rss > megabytes * MB:
                    cluster.kill(worker)
                    deaths.append(worker.name)
                    cluster.restart(worker)

    threads = [threading.Thread(target=watch, args=[worker]) for worker in workers]
    for thread in threads:
        thread.start()
    try:
        yield deaths
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.chaos
@pytest.mark.parametrize("roles", [["env policy"], ["env", "policy"]], ids=["local", "bus"])
def test_a_graph_that_exhausts_memory_fails_only_its_own_job(client, roles):
    bystander = {"env": "cartpole", "policies": CARTPOLE, "episodes": 20_000, "max_steps": 200}
    # A heartbeat lasts 3 s or more. Shorter leases would run out faster than deaths are counted.
    with Cluster(lease_seconds=3) as cluster:
        _, *workers = cluster.start("gateway grader", *roles)
        own = cluster.connect()
        model = parser.parse_model(HEAD + GREEDY_FOR_MEMORY).SerializeToString()
        graph = retry_unavailable(lambda: own.upload(model))  # A lease this short may lapse.
        with killing_what_grows(cluster, workers) as deaths:
            guilty = own.run("cartpole", graph, episodes=256, wait=False)
            innocent = own.run(**bystander, wait=False)
            with pytest.raises(ScrimmageError, match=r"died 5 times.*more memory"):
                own.wait(guilty)
            assert own.wait(innocent).players == client.run(**bystander).players
        assert len(deaths) >= 5


@pytest.mark.chaos
def test_a_ranking_that_exhausts_the_graders_memory_fails_alone(client):
    bystander = {"env": "connect4", "policies": ["mcts:20", "random"], "episodes": 3000}
    with Cluster(lease_seconds=1) as cluster:
        grader, _ = cluster.start("grader", "gateway env")
        own, crowd = cluster.connect(), [f"mcts:{n}" for n in range(1, 2501)]
        with killing_what_grows(cluster, [grader], megabytes=190) as deaths:
            innocent = own.run(**bystander, wait=False)
            with pytest.raises(ScrimmageError, match=r"Grader workers died 5 times"):
                own.rank("tictactoe", crowd, max_games=5000)
            assert own.wait(innocent).players == client.run(**bystander).players
        assert len(deaths) >= 5


@pytest.mark.slow
def test_slow_jobs_hold_up_neither_a_small_run_nor_each_other():
    with Cluster() as cluster:
        cluster.start("gateway grader", "env", "policy")
        client = cluster.connect()
        slow = [client.upload(large_network(0, 3000)).id, *["mcts:20000"] * 9]
        jobs = [client.run("connect4", [p, "random"], episodes=10**6, wait=False) for p in slow]
        until(lambda: all(client.get(job).status == "running" for job in jobs))
        assert client.run("cartpole", CARTPOLE, episodes=10).status == "done"
        assert client.run("connect4", ["mcts:50", "random"], episodes=10).status == "done"
        assert not any(client.get(job).episodes_done for job in jobs[1:])


@pytest.mark.slow
def test_many_large_jobs_share_the_shards_that_one_would_get():
    with Cluster(lease_seconds=600) as cluster:
        _, env = cluster.start("gateway grader", "env")
        client, store = cluster.connect(), cluster.redis()
        client.run("tictactoe", ["random", "random"], episodes=2)
        env.process.send_signal(signal.SIGSTOP)
        released = []
        for _ in range(16):
            job = client.run("tictactoe", ["random", "random"], episodes=10**8, wait=False)
            released.append(until(lambda job=job: store.xlen(keys.job(job.id).shards)))
        assert released[0] == 64 and released[-1] == 8


@pytest.mark.slow
def test_networks_beyond_the_cache_are_seldom_loaded_and_play_alike(client):
    files = [large_network(seed, 300) for seed in range(12)]

    def play(client):
        pool = [client.upload(file).id for file in files]
        return client.episodes(client.run("connect4", ["random", pool], episodes=600))

    with Cluster(network_cache_bytes=10 * MB) as cluster:
        cluster.start("gateway grader", "env", "policy")
        store = cluster.redis()
        assert play(cluster.connect()) == play(client)
        # Without groups, each network is read again at nearly every one of some twenty moves.
        sent = store.info("stats")["total_net_output_bytes"]
        assert sent < 6 * sum(map(len, files))


@pytest.mark.slow
def test_a_child_of_low_priority_is_not_blamed_for_the_time_that_others_take(tmp_path):
    """It needs 0.1 s of a core, of which it gets a thirtieth."""
    (plugin := tmp_path / "busy.py").write_text(
        "from time import process_time as used\nend = used() + 0.1\nwhile used() < end: pass"
    )
    child, core = ChildProcess(OpenedFiles()), [min(os.sched_getaffinity(0))]

    def load(seconds, plugins):
        arguments = (load_plugins, plugins, digest(plugins))
        return child.request(seconds, 0, ChildServer.set_up, *arguments).result()

    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            load(60, [])
            for process in (psutil.Process(rival.pid), *child._find_server()):
                process.cpu_affinity(core)
            child.lower_priority()
            reply = load(1.5, [str(plugin)])
            assert (reply.fault, reply.error) == (None, None)
        finally:
            rival.kill()
            child.stop()


def test_a_group_is_played_out_before_the_next():
    policies = [RANDOM, *(Policy(id=str(i), kind=PolicyKind.NETWORK) for i in range(1, 7))]
    groups, slots = NetworkGroups(policies, size=4), np.arange(6)
    lineups = np.array([[0, 1], [2, 3], [4, 5], [1, 3], [6, 0], [0, 0]], np.int32)
    assert groups.select(slots, lineups, slots).tolist() == [0, 1, 3, 5]
    assert groups.select(slots[2:], lineups[2:], slots[2:]).tolist() == [3, 5]
    left = np.array([2, 4])
    assert groups.select(left, lineups[left], left).tolist() == [2, 4]
