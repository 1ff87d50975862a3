"""What idle workers cost the store, as a share of its one core.

python -m benchmarks.idle_workers [WORKERS...]

The workers are the real env and policy roles, each pair with its own connections, as `scrimmage
serve env policy` runs them. They share this process, since a thousand would not fit in memory. A
gateway and a grader run beside them. All workers use one bus, whose share is shown too.
"""

import asyncio
import gc
import sys
import time

import numpy as np
import redis
import uvloop

from scrimmage.launcher.serve import raise_descriptor_limit
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.worker import EnvWorker
from scrimmage.services.policy.worker import PolicyWorker
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.redis_client import IDLE_SECONDS
from scrimmage.shared.runtime.tasks import run_until_first
from tests.cluster import Cluster

COUNTS = (100, 300, 1000)
MEASURED_SECONDS = 2 * IDLE_SECONDS
START_SECONDS = 0.013
"""The pause between two starts. Workers that polled all at once would be cheaper for Redis."""


async def worker(cluster: Cluster, catalog: Catalog, nodes: list[Node], delay: float) -> None:
    await asyncio.sleep(delay)
    node = Node(["env", "policy"], cluster.store_url, cluster.bus_url)
    policy = PolicyWorker(node, "cpu")
    env = EnvWorker(node, catalog, policy.networks)
    nodes.append(node)
    await run_until_first(node.serve(), policy.serve(), env.serve())


def usage(store: redis.Redis, bus: redis.Redis) -> np.ndarray:
    """The time, each server's CPU seconds, and the heartbeats that the store has taken."""
    infos = [server.info("all") for server in (store, bus)]
    seconds = [info["used_cpu_sys"] + info["used_cpu_user"] for info in infos]
    return np.array([time.monotonic(), *seconds, infos[0]["cmdstat_zlexcount"]["calls"]])


async def measure(cluster: Cluster, counts: list[int]) -> None:
    """If this process falls behind, workers send less. So shares are scaled to their full pace."""
    servers = (cluster.redis(), cluster.redis(cluster.bus_url))
    catalog = Catalog([], "", None)
    catalog.load()
    nodes: list[Node] = []
    tasks: list[asyncio.Task[None]] = []
    print(
        "| Idle workers | The store's share of a core | The bus's | Heartbeats sent, of those due |"
    )
    print("|--:|--:|--:|--:|")
    for count in counts:
        for number in range(count - len(tasks)):
            starting = worker(cluster, catalog, nodes, delay=number * START_SECONDS)
            tasks.append(asyncio.create_task(starting))
        while len(nodes) < count or any(node.env_workers < count for node in nodes):
            await asyncio.sleep(0.1)
        before = usage(*servers)
        await asyncio.sleep(MEASURED_SECONDS)
        seconds, store, bus, heartbeats = usage(*servers) - before
        pace = heartbeats / ((count + len(cluster.workers)) * seconds / HEARTBEAT_SECONDS)
        shares = " | ".join(f"{used / seconds / pace:.1%}" for used in (store, bus))
        print(f"| {count:,} | {shares} | {pace:.0%} |", flush=True)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


if __name__ == "__main__":
    raise_descriptor_limit()
    gc.disable()  # A collection would pause all the workers at once.
    with Cluster(lease_seconds=8) as services:
        services.start("gateway", "grader")
        uvloop.run(measure(services, sorted(map(int, sys.argv[1:] or COUNTS))))
