"""Workers find each other by group, and only gateways and graders read every heartbeat."""

import asyncio

import pytest

from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages.calls import ListEnvs
from scrimmage.shared.contracts.messages.heartbeats import Worker
from scrimmage.shared.runtime import heartbeats, keys
from scrimmage.shared.runtime import node as node_module
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import run_until_first
from tests.cluster import Cluster


@pytest.fixture
def cluster():
    with Cluster() as started:
        yield started


async def beat(node, worker_id, roles, lifetime=600, **details):
    """One heartbeat of another worker, through `node`'s connection."""
    report = Worker(
        id=worker_id, roles=roles, host="h", pid=1, bus="b", totals={}, rates={}, details=details
    )
    await heartbeats.Heartbeats(node.store, worker_id).write(report, lifetime)


def test_a_group_has_its_live_members_and_the_dead_are_forgotten(cluster):
    async def main():
        node = Node(["grader"], cluster.store_url)
        await beat(node, "a", ["policy"], lifetime=-1, models=["m"])
        await beat(node, "b", ["policy"], models=["m2"])
        await beat(node, "d", ["policy"], models=["m", "m2"])
        await beat(node, "c", ["env", "policy"], models=["m"])
        group = heartbeats.serving_model("m")
        assert [worker.id for worker in await node.heartbeats.read(group)] == ["c", "d"]
        assert [worker.id for worker in await node.heartbeats.read(group, most=1)] == ["c"]
        await node.refresh_workers()
        assert [worker.id for worker in node.workers()] == ["b", "c", "d"]
        assert await node.heartbeats.count("policy") == 3
        await node.close()

    asyncio.run(main())


def test_an_env_worker_reads_only_a_count_and_the_worker_that_it_calls(cluster, monkeypatch):
    monkeypatch.setattr(node_module, "HEARTBEAT_SECONDS", 0.02)

    async def test(node):
        for number in range(50):
            await beat(node, f"env{number}", ["env"])
        while node.env_workers < 51:
            await asyncio.sleep(0.01)
        call = asyncio.create_task(node.call("env7", ListEnvs()))
        while not node.rpc.callees():
            await asyncio.sleep(0.01)
        assert [worker.id for worker in node.workers()] == ["env7"]
        await beat(node, "env7", ["env"], lifetime=-1)
        with pytest.raises(Unavailable, match="stopped before it answered"):
            await call

    async def main():
        node = Node(["env"], cluster.store_url)
        await asyncio.wait_for(run_until_first(test(node), node.serve()), 60)
        await node.close()
        return node.id

    stopped = asyncio.run(main())
    store = cluster.redis()
    assert "cmdstat_hgetall" not in store.info("commandstats")
    assert not [entry for entry in store.zrange(keys.WORKER_GROUPS, 0, -1) if stopped in str(entry)]
