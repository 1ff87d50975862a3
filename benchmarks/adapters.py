"""The adapters against each library's own bare loop, on one core; and Atari's memory.

Both sides play whole seeded episodes with uniformly random legal actions, and fetch each
observation. The bare loop does nothing else. "Whole stack" is a posted run, with Redis and every
service on that same core.
"""

import os
import random
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import pettingzoo
import pyspiel

import scrimmage
from benchmarks.harness import default_stack, rates, report, worker_megabytes

BARE_SHARE = 3
"""The bare loop has no start-up cost to spread, so it plays only a third as many episodes."""


def pettingzoo_loop(name: str) -> Callable[[int], int]:
    env = pettingzoo.make("aec", name)

    def play(episodes: int) -> int:
        steps = 0
        for seed in range(episodes):
            env.reset(seed=seed)
            for _ in env.agent_iter():
                observation, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    env.step(None)
                    continue
                legal = observation["action_mask"].nonzero()[0]
                env.step(int(legal[int(random.random() * len(legal))]))
                steps += 1
        return steps

    return play


def openspiel_loop(name: str) -> Callable[[int], int]:
    game = pyspiel.load_game(name)
    recall = game.get_type().provides_information_state_tensor
    observe = pyspiel.State.information_state_tensor if recall else pyspiel.State.observation_tensor

    def play(episodes: int) -> int:
        steps = 0
        for _ in range(episodes):
            state = game.new_initial_state()
            while not state.is_terminal():
                if state.is_chance_node():
                    outcome, _ = pyspiel.sample_action(state.chance_outcomes(), random.random())
                    state.apply_action(outcome)
                    continue
                observe(state)
                legal = state.legal_actions()
                state.apply_action(legal[int(random.random() * len(legal))])
                steps += 1
            state.returns()
        return steps

    return play


WORKLOADS = [
    ("pettingzoo:classic/connect_four-v3", pettingzoo_loop, 500),
    ("openspiel:connect_four", openspiel_loop, 10_000),
    ("openspiel:kuhn_poker", openspiel_loop, 40_000),
]


def posted_run(client: scrimmage.Client, env_id: str, sides: int, episodes: int) -> int:
    return client.run(env_id, ["random"] * sides, episodes=episodes).steps


def speed(client: scrimmage.Client) -> None:
    for env_id, bare_loop, episodes in WORKLOADS:
        posted = partial(posted_run, client, env_id, len(client.env(env_id).sides))
        posted(2)
        workloads = {
            "bare loop": partial(bare_loop(env_id.partition(":")[2]), episodes // BARE_SHARE),
            "whole stack": partial(posted, episodes),
        }
        report(env_id, "steps/s", rates(workloads), "whole stack")


def image_memory(client: scrimmage.Client) -> None:
    run = client.run("ALE/Pong-v5", ["random"], episodes=2000, max_steps=200, wait=False)
    peak = 0.0
    until = time.monotonic() + 8
    while time.monotonic() < until:
        peak = max(peak, *worker_megabytes(client).values())
        time.sleep(0.25)
    client.cancel(run)
    print(f"\nALE/Pong-v5, 210 x 160 x 3: a worker with its children peaks at {peak:,.0f} MB.")


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with default_stack() as client:
        speed(client)
        if find_spec("ale_py"):
            image_memory(client)


if __name__ == "__main__":
    main()
