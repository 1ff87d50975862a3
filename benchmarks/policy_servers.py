"""How busy a job keeps vla-eval's real server, whose model takes 50 ms for a batch of 16.

python -m benchmarks.policy_servers [EPISODES]

The time is that of the whole call, with the job's start and its last, partly empty batches.
SCRIMMAGE_POLICY_SERVERS_PYTHON is the interpreter of a venv that has `vla-eval`.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import scrimmage
from benchmarks.harness import default_stack
from scrimmage.services.env.environments.plugins import registry
from tests.agents.served import CURE, PLUGINS, policy_servers

IDEAL = 16 / 0.05
AGENT = "bot:vla(server=vla_slow)"


def measure(name: str, run: Callable[..., Any], episodes: int) -> None:
    run("squares", AGENT, episodes=4)
    began = time.perf_counter()
    rate = run("squares", AGENT, episodes=episodes).steps / (time.perf_counter() - began)
    print(f"| {name} | {rate:.0f} | {IDEAL:.0f} | {rate / IDEAL:.1%} |", flush=True)


def main(episodes: int = 192) -> None:
    if not (python := os.environ.get("SCRIMMAGE_POLICY_SERVERS_PYTHON")):
        raise SystemExit(CURE)
    print("\n| Route | steps a second | batch / latency | share |\n|---|--:|--:|--:|")
    with policy_servers(python) as addresses:
        os.environ.update(addresses)
        with default_stack(plugins=PLUGINS) as client:
            measure("The services", client.run, episodes)
        for plugin in PLUGINS:
            registry.install(str(plugin))
        measure("`scrimmage.evaluate`", scrimmage.evaluate, episodes)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
