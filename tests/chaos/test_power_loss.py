import pytest

from scrimmage.shared.store import keys
from tests.cluster import Cluster, until

GAME = ("connect4", ["mcts:20", "random"])


@pytest.mark.slow
def test_a_store_that_loses_its_last_writes_plays_them_again():
    """What a power cut does to an append-only file: its end is gone, from mid-command."""
    with Cluster() as cluster:
        cluster.start("gateway grader", "env")
        client, store = cluster.connect(), cluster.redis()
        expected = client.episodes(client.run(*GAME, episodes=6000))
        run = client.run(*GAME, episodes=6000, wait=False)
        (journal,) = cluster.folder.glob("aof/*/*.incr.aof")

        def position():
            return int(store.hget(keys.job(run.id).record, "position"))

        early, size = until(position), journal.stat().st_size
        until(lambda: position() > early + 500)
        cluster.kill(cluster.store)
        with journal.open("r+b") as file:
            file.truncate(size + 10)
        cluster.restart(cluster.store)
        assert "truncat" in cluster.store.log.read_text().lower()
        assert client.wait(run).status == "done"
        assert client.episodes(run) == expected
