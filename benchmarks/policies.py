"""Many policies at once: Connect Four against 64 opponents and against one, and 200 in memory."""

import math
from itertools import pairwise

import numpy as np

from benchmarks.harness import default_stack, rates, report, worker_megabytes
from scrimmage.checkpoints import write_mlp

WIDTHS = (84, 128, 128, 7)
EPISODES = 100_000
OPPONENTS = 64
STORED = 200


def network(seed: int) -> bytes:
    random = np.random.default_rng(seed)
    layers = [
        (random.normal(0, 1 / math.sqrt(inputs), (outputs, inputs)), np.zeros(outputs))
        for inputs, outputs in pairwise(WIDTHS)
    ]
    return write_mlp(layers, "tanh")


def main() -> None:
    with default_stack() as client:
        player, *others = (client.upload(network(seed)).id for seed in range(STORED))

        def against(count: int, episodes: int = EPISODES) -> float:
            return client.run("connect4", [player, others[:count]], episodes=episodes).steps

        against(OPPONENTS, 20_000)
        many = f"{OPPONENTS} opponents"
        measured = rates({"1 opponent": lambda: against(1), many: lambda: against(OPPONENTS)})
        report("Connect Four, 84-128-128-7", "moves/s", measured, many)

        against(len(others), 40_000)
        print(f"\n| Worker, having played {STORED} policies | MB |\n|---|--:|")
        for worker, megabytes in worker_megabytes(client).items():
            print(f"| {worker} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
