"""A store whose disk was full starts again with every write."""

from contextlib import suppress

import pytest
import redis

from tests.cluster import Cluster, until
from tests.disk import SmallDisk

LARGE = b"x" * 20_000


@pytest.fixture
def disk():
    with SmallDisk() as mounted:
        yield mounted


@pytest.fixture
def cluster(disk):
    """Redis damages only a file that it has rewritten, as it does whenever the file has grown."""
    with Cluster(disk.folder) as started:
        store = started.redis()
        store.bgrewriteaof()
        until(lambda: has_rewritten(store, 1))
        yield started


def has_rewritten(store, times):
    state = store.info("persistence")
    return state["aof_rewrites"] >= times and not state["aof_rewrite_in_progress"]


def wait_for_write_status(store, status):
    until(lambda: store.info("persistence")["aof_last_write_status"] == status)


def read_after_a_kill(cluster, keys):
    def read():
        with suppress(redis.BusyLoadingError):
            return store.mget(keys)

    store = cluster.redis()
    until(lambda: not store.info("persistence")["aof_buffer_length"])
    cluster.kill(cluster.store)
    cluster.restart(cluster.store)
    store = cluster.redis()
    return until(read)


def test_the_gap_is_removed_and_a_value_that_looks_like_one_is_kept(disk, cluster):
    store = cluster.redis()
    like_a_gap = b"\0\0*3\r\n$3\r\nSET"
    store.set("before", like_a_gap)
    until(lambda: not store.info("persistence")["aof_buffer_length"])
    with disk.full():
        store.set("during", LARGE)
        wait_for_write_status(store, "err")
    wait_for_write_status(store, "ok")
    store.set("after", "1")
    assert read_after_a_kill(cluster, ["before", "during", "after"]) == [like_a_gap, LARGE, b"1"]


@pytest.mark.slow
def test_a_second_full_disk_cuts_off_nothing(disk, cluster):
    cluster.start("gateway")
    client = cluster.connect()
    store = cluster.redis()
    queued = client.run("tictactoe", ["random", "random"], wait=False)

    def knows_of_it():
        return "its disk" in client.get(queued).waiting_for

    keys = ["first", "second"]
    for rewrites, key in enumerate(keys, start=2):
        with disk.full():
            with suppress(redis.ResponseError):  # A heartbeat may meet the full disk first.
                store.set(key, LARGE)
            until(knows_of_it)
        until(lambda: not knows_of_it())
        until(lambda times=rewrites: has_rewritten(store, times))
        store.set(key, LARGE)
    assert read_after_a_kill(cluster, keys) == [LARGE, LARGE]
