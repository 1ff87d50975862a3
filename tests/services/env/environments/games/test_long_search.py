import psutil
import pytest

from scrimmage.shared.store import keys
from tests.cluster import Cluster, until


def is_idle(process):
    return process.cpu_percent(interval=0.5) < 10


@pytest.mark.slow
def test_a_long_search_keeps_its_lease_lets_others_play_and_stops_when_cancelled():
    with Cluster(lease_seconds=2) as cluster:
        (worker,) = cluster.start("gateway env grader")
        client, store = cluster.connect(), cluster.redis()
        client.run("empire", ["mcts:1", "random"], episodes=2, max_steps=1)  # Compiles it.
        # Its first move alone takes minutes.
        search = client.run("empire", ["mcts:1000000"] * 2, episodes=2, wait=False)
        shards = keys.job(search.id).shards

        def leases():
            return store.xpending_range(shards, keys.GROUP, "-", "+", 10)

        until(lambda: store.exists(shards) and leases())
        for _ in range(5):  # A lease is renewed four times in its life, so this outlasts one.
            until(lambda: leases()[0]["time_since_delivered"] > 250)
            until(lambda: leases()[0]["time_since_delivered"] < 250)
        assert client.run("empire", ["random"] * 2, episodes=20).episodes_done == 20
        assert [lease["times_delivered"] for lease in leases()] == [1]

        process = psutil.Process(worker.process.pid)
        assert not is_idle(process)
        assert client.cancel(search).episodes_done == 0
        until(lambda: is_idle(process), seconds=30)
