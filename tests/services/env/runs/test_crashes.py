"""Neither the number of workers nor their deaths change a result."""

from functools import partial

import pytest

from scrimmage.shared.contracts import wire
from scrimmage.shared.store import keys
from tests.cluster import Cluster, until
from tests.conftest import ROOT

CARTPOLE = ROOT / "examples" / "cartpole_ppo.zip"
OPTIONS = {"episodes": 60_000, "actions": "sample", "max_steps": 60, "seed": 7}


def grades(run):
    return run.players, run.steps, run.distinct_episodes


def total(client, meter):
    return sum(worker.totals.get(meter, 0) for worker in client.status().workers)


def stored_episodes(connection, run):
    """Each shard's bytes, but for where its networks ran."""
    entries = connection.xrange(keys.job(run.id).results)
    shards = (fields[b"data"] for _, fields in entries if fields[b"event"] == b"episodes")
    return [wire.pack(wire.unpack(shard) | {"inference": None}) for shard in shards]


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as started:
        started.start("gateway")
        yield started


@pytest.mark.slow
def test_a_run_waits_for_its_workers_and_outlives_them(cluster):
    client, store = cluster.connect(), cluster.redis()
    early = client.run("tictactoe", ["random", "random"], wait=False)
    assert early.status == "queued"
    assert "No grader worker" in early.waiting_for
    (grader,) = cluster.start("grader")
    until(lambda: "No env worker" in client.get(early).waiting_for)
    env, policy = cluster.start("env", "policy")
    assert client.wait(early).status == "done"

    network = client.upload(CARTPOLE)
    alone = client.run("cartpole", network, **OPTIONS)
    expected = stored_episodes(store, alone)
    assert sum(len(wire.unpack(shard)["length"]) for shard in expected) == OPTIONS["episodes"]

    def interrupted(victim, role):
        """A run that had to wait for the victim, or None if it ended too soon."""
        run = client.run("cartpole", network, **OPTIONS, wait=False)
        until(lambda: store.hget(keys.job(run.id).record, "position") != b"0")
        cluster.kill(victim)
        lacks = f"No {role} worker"
        until(lambda: (now := client.get(run)).status == "done" or lacks in (now.waiting_for or ""))
        waited = client.get(run).status == "running"
        cluster.restart(victim)
        return run if waited else None

    for victim, role in ((policy, "policy"), (env, "env"), (grader, "grader")):
        run = until(partial(interrupted, victim, role))
        assert grades(client.wait(run)) == grades(alone)
        assert stored_episodes(store, run) == expected

    cluster.start("env policy", "env policy grader")
    # Ten episodes are one shard, whose five steps are five questions however many workers wait.
    until(lambda: not any(worker.rates.get("policy.rows") for worker in client.status().workers))
    rows, passes = total(client, "policy.rows"), total(client, "policy.passes")
    client.run("cartpole", network, episodes=10, max_steps=5)
    until(lambda: total(client, "policy.rows") == rows + 50)
    assert total(client, "policy.passes") == passes + 5

    shared = client.run("cartpole", network, **OPTIONS)
    assert stored_episodes(store, shared) == expected
    assert client.episodes(shared, limit=2000) == client.episodes(alone, limit=2000)

    for run in client.jobs():
        client.delete(run)
    assert not store.keys("scrimmage:job:*")
    assert not store.xlen(keys.JOB_QUEUE)
