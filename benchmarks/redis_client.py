"""Our Redis connection beside redis-py with hiredis, each under a whole stack.

python -m benchmarks.redis_client
"""

import os
from pathlib import Path
from unittest.mock import patch

import scrimmage
from benchmarks import sessions, throughput
from benchmarks.harness import Workload, default_stack, rates, report
from benchmarks.networks import CARTPOLE

OURS, PEER = "Scrimmage's connection", "redis-py with hiredis"
REPEATS = 9


def workloads(client: scrimmage.Client) -> dict[tuple[str, str], Workload]:
    network = [client.upload(CARTPOLE)]
    return {
        ("A large run", "steps/s"): throughput.ours(client, "cartpole", network, 8000),
        ("A run of ten episodes", "steps/s"): throughput.ours(client, "cartpole", network, 10),
        ("One live environment", "steps/s"): sessions.live_steps(client, "cartpole"),
    }


def main() -> None:
    path = [str(Path(__file__).with_name("redis_py_side")), os.environ.get("PYTHONPATH", "")]
    # Beside the environment, a network's steps would not cross Redis at all.
    with patch.dict(os.environ, SCRIMMAGE_INFERENCE="bus"), default_stack() as client:
        ours = workloads(client)
        with (
            patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, path))),
            default_stack() as peer_client,
        ):
            for key, peer in workloads(peer_client).items():
                report(*key, rates({OURS: ours[key], PEER: peer}, REPEATS), OURS)


if __name__ == "__main__":
    main()
