"""Steps a second, from posting a run to its graded result, beside the peers and the limit.

python -m benchmarks.throughput [cartpole] [connect4]
"""

import sys
from collections.abc import Callable

import scrimmage
from benchmarks import peers
from benchmarks.harness import Workload, default_stack, rates, report
from benchmarks.limit import limit
from benchmarks.networks import CARTPOLE, as_file, cartpole_actor, connect4_actor

OURS = "Scrimmage"
LIMIT = "The limit: the same kernels, no Redis"


def ours(client: scrimmage.Client, env: str, policies: list, episodes: int) -> Workload:
    def work(episodes: int = episodes) -> float:
        return client.run(env, policies, episodes=episodes, actions="sample").steps

    work(100)  # Compile and load, as the peers have by the time that they are timed.
    return work


def fastest_setting(
    name: str, peer: Callable[..., Workload], settings: list[dict]
) -> dict[str, Workload]:
    """The peer at the fastest of its settings, labelled with that setting."""
    tried = {
        f"{name} ({', '.join(f'{key} {value}' for key, value in setting.items())})": peer(**setting)
        for setting in settings
    }
    measured = rates(tried, repeats=1)
    best = max(measured, key=measured.__getitem__)
    return {best: tried[best]}


THREADS = [{"threads": 1}, {"threads": 2}]


def cartpole(client: scrimmage.Client) -> None:
    actor = cartpole_actor()
    with limit("cartpole", [as_file(actor)], 500) as no_redis:
        workloads = {
            OURS: ours(client, "cartpole", [client.upload(CARTPOLE)], 50_000),
            LIMIT: no_redis,
            "Gymnasium's numpy vector env, onnxruntime, one core": (
                peers.numpy_cartpole_with_onnxruntime(as_file(actor))
            ),
            **fastest_setting(
                "Gymnasium's numpy vector env, torch",
                lambda threads: peers.numpy_cartpole_with_torch(actor, threads),
                THREADS,
            ),
        }
        report("`cartpole`", "steps/s", rates(workloads), OURS)


def connect4(client: scrimmage.Client) -> None:
    hero, *opponents = actors = [connect4_actor(seed) for seed in range(9)]
    files = [as_file(actor) for actor in actors]
    first, *pool = map(client.upload, files)
    with limit("connect4", files, 125) as no_redis:
        workloads = {
            OURS: ours(client, "connect4", [first, pool], 300_000),
            LIMIT: no_redis,
            **fastest_setting(
                "EnvPool, torch",
                lambda threads: peers.envpool_connect4(hero, opponents, threads),
                THREADS,
            ),
        }
        report("`connect4`, one against eight", "moves/s", rates(workloads), OURS)


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (cartpole, connect4)}
    with default_stack() as stack:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](stack)
