"""What limits a large installation: Redis's cost a step, layouts and policy replicas.

python -m benchmarks.scale_out [redis_cost] [layouts] [replicas]
"""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import redis

import scrimmage
from benchmarks.harness import rates, report
from benchmarks.networks import CARTPOLE
from benchmarks.policies import network
from scrimmage.checkpoints import write_mlp
from tests.cluster import Cluster


@contextmanager
def layout(*processes: str, inference: str = "auto") -> Iterator[tuple[Cluster, scrimmage.Client]]:
    with Cluster(lease_seconds=8, inference=inference) as cluster:
        cluster.start("gateway", "grader", *processes)
        yield cluster, cluster.connect()


def play(client: scrimmage.Client, env: str, policies: list, episodes: int) -> float:
    return client.run(env, policies, episodes=episodes, actions="sample").steps


def redis_cost() -> None:
    """A server is one thread, so it supports (workers' CPU time / its own) worker cores."""
    print("\n| Workload | Server | CPU ns a step | Bytes a step | Worker cores that it carries |")
    print("|---|---|--:|--:|--:|")
    with layout("env policy", "env policy", inference="bus") as (cluster, client):
        balancer = [client.upload(CARTPOLE)]
        players = [client.upload(network(n)) for n in (0, 1)]
        servers = {"store": cluster.redis(), "bus": cluster.redis(cluster.bus_url)}
        for env, policies, episodes in [
            ("cartpole", balancer, 30_000),
            ("connect4", players, 200_000),
            ("gym:CartPole-v1", balancer, 512),
        ]:
            play(client, env, policies, 100)
            before = [_server_usage(server) for server in servers.values()]
            worked = _worker_cpu_seconds(cluster)
            steps = play(client, env, policies, episodes)
            worked = _worker_cpu_seconds(cluster) - worked
            for (name, server), earlier in zip(servers.items(), before, strict=True):
                seconds, size = _server_usage(server) - earlier
                costs = f"{seconds / steps * 1e9:,.1f} | {size / steps:,.1f}"
                print(f"| `{env}` | {name} | {costs} | {worked / seconds:,.0f} |", flush=True)


def _server_usage(server: redis.Redis) -> np.ndarray:
    """CPU seconds, and bytes in and out."""
    info = server.info()
    traffic = info["total_net_input_bytes"] + info["total_net_output_bytes"]
    return np.array([info["used_cpu_sys"] + info["used_cpu_user"], traffic])


def _worker_cpu_seconds(cluster: Cluster) -> float:
    workers = [psutil.Process(w.process.pid) for w in cluster.workers if w.name.startswith("env")]
    family = [*workers, *(child for worker in workers for child in worker.children(recursive=True))]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def layouts() -> None:
    _compare(
        "`cartpole`",
        CARTPOLE,
        20_000,
        {
            "Compose's: an env and a policy process": ["env", "policy"],
            "Two of each": ["env", "policy"] * 2,
            "`up`'s: two processes of both roles": ["env policy"] * 2,
        },
    )


def replicas() -> None:
    random = np.random.default_rng(0)
    shapes = [(1024, 4), (1024, 1024), (2, 1024)]
    heavy = [(random.normal(0, 1 / math.sqrt(s[1]), s), np.zeros(s[0])) for s in shapes]
    processes = {"Two policy workers": ["env", "policy", "policy"], "One": ["env", "policy"]}
    _compare("`cartpole`, 4-1024-1024-2", write_mlp(heavy), 4000, processes)


def _compare(title: str, policy: object, episodes: int, named: dict[str, list[str]]) -> None:
    with ExitStack() as stacks:
        workloads = {}
        for name, processes in named.items():
            _, client = stacks.enter_context(layout(*processes))
            run = (client, "cartpole", [client.upload(policy)])
            play(*run, 500)
            workloads[name] = lambda run=run: play(*run, episodes)
        report(title, "steps/s", rates(workloads), next(iter(named)))


if __name__ == "__main__":
    benchmarks = {part.__name__: part for part in (redis_cost, layouts, replicas)}
    for chosen in sys.argv[1:] or benchmarks:
        benchmarks[chosen]()
