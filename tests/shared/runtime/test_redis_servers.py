"""The servers that labs run: each works, or is refused at the start by name."""

import asyncio
import re
from contextlib import contextmanager

import pytest
import redis

from scrimmage.launcher.processes import Subprocess, stop
from scrimmage.launcher.redis_servers import find_server
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.redis_client import RedisClient
from tests.chaos.workloads import CARTPOLE
from tests.cluster import Cluster, free_port, until


@contextmanager
def server(folder, options=""):
    port, log = free_port(), folder / "log"
    (config := folder / "conf").touch()  # Sentinel does not start without one.
    command = [find_server(), config, "--port", str(port), "--bind", "127.0.0.1", "--dir", folder]
    child = Subprocess("redis", [*command, "--save", "", *options.split()], log, bool)
    child.start()
    try:
        until(lambda: re.search("Ready to accept|Sentinel ID", log.read_text()), 20)
        with redis.Redis("127.0.0.1", port, protocol=2) as admin:
            yield f"127.0.0.1:{port}", admin
    finally:
        stop([child])


async def check(url):
    async with RedisClient(url) as client:
        await client.check()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--cluster-enabled yes --cluster-port {free}", "Redis Cluster"),
        ("--sentinel", "Redis Sentinel"),
        ("--replicaof 127.0.0.1 {free}", "is a replica"),
        ("--replicaof 127.0.0.1 {free} --replica-serve-stale-data no", "is a replica"),
        ("--maxmemory-policy allkeys-lru", "noeviction"),
        ("--user default on nopass ~* +@all -@scripting", "may not run scripts"),
        ("--user default on nopass ~other:* +@all", "keys that begin with scrimmage:"),
    ],
)
def test_an_unfit_server_is_refused_by_name(tmp_path, options, words):
    with (
        server(tmp_path, options.format(free=free_port())) as (address, _),
        pytest.raises(ScrimmageError, match=words),
    ):
        asyncio.run(check(f"redis://{address}"))


@pytest.mark.slow
def test_a_restricted_user_plays_and_waits_out_missing_replicas(tmp_path):
    with server(tmp_path, "--user lab on nopass ~scrimmage:* +@all -@dangerous") as (
        address,
        admin,
    ):
        url = f"redis://lab@{address}"
        with Cluster(redis=url, bus=url) as cluster:
            (worker,) = cluster.start("gateway grader env policy")
            client = cluster.connect()
            assert "maxmemory-policy" in worker.log.read_text()
            with client.session("tictactoe", opponent="random") as live:  # It has no channels.
                assert live.step(int(live.reset(seed=0)["action_mask"].argmax()))["seq"] == 2
            expected = client.episodes(client.run("cartpole", CARTPOLE, episodes=2000))
            run = client.run("cartpole", CARTPOLE, episodes=2000, wait=False)
            admin.config_set("min-replicas-to-write", 1)
            until(lambda: "replicas" in (client.get(run).waiting_for or ""))
            admin.execute_command("REPLICAOF", "127.0.0.1", free_port())
            admin.config_set("replica-serve-stale-data", "no")
            with pytest.raises(ScrimmageError, match="Link with MASTER is down"):
                client.get(run)
            admin.execute_command("REPLICAOF", "NO", "ONE")
            admin.config_set("min-replicas-to-write", 0)
            assert client.episodes(client.wait(run)) == expected
