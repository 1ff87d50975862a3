"""`evaluate` in a real Jupyter kernel, whose event loop is already running."""

import time

import pytest
from jupyter_client.manager import start_new_kernel

from scrimmage.shared.runtime.cores import cores

DEFINITIONS = """
import asyncio, time
import gymnasium as gym, numpy as np, scrimmage

class Coin(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.choice([-1, 1])
        return np.float32([self.side]), {}

    def step(self, action):
        return np.float32([0]), float(action == (self.side > 0)), True, False, {}

class Agent:
    def act(self, seen):
        return int(seen[0] < 0)

def mirrored():
    return gym.wrappers.TransformObservation(Coin(), lambda seen: -seen, None)

def faulty(seen):
    return {}["the key"]

assert asyncio.get_running_loop()
"""


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel()
    try:
        assert cell(client, DEFINITIONS)[0]["status"] == "ok"
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def cell(client, code, on_text=lambda text: None):
    """The reply to a cell, and all that it printed."""
    printed = []

    def collect(message):
        printed.append(message["content"].get("text", ""))
        on_text(printed[-1])

    reply = client.execute_interactive(code, output_hook=collect, timeout=200)
    return reply["content"], "".join(printed)


def test_a_notebooks_classes_lambdas_and_wrappers_play(kernel):
    code = """
for env in (Coin, mirrored, mirrored()):
    for policy in (Agent, lambda seen: int(seen[0] > 0)):
        print(scrimmage.evaluate(env, policy, progress=False).players[0].mean_return, end=" ")
"""
    reply, printed = cell(kernel[1], code)
    assert reply["status"] == "ok", reply
    assert printed == "0.0 1.0 1.0 0.0 1.0 0.0 "


@pytest.mark.slow
@pytest.mark.skipif(cores() < 2, reason="needs two cores")
def test_a_long_job_plays_a_notebooks_code_in_other_processes(kernel):
    code = """
import os

class Where(Coin):
    def step(self, action):
        time.sleep(0.02)
        return *super().step(action)[:4], {"pid": os.getpid()}

run = scrimmage.evaluate(Where, Agent, episodes=1500, metrics=["pid"], progress=False)
print(len({row.metrics["pid"][0] for row in run.rows}) > 1)
"""
    reply, printed = cell(kernel[1], code)
    assert printed == "True\n", reply


def test_an_async_function_plays_beside_the_notebooks_loop(kernel):
    code = """
async def waits(seen):
    await asyncio.sleep(0)
    return int(seen[0] > 0)

print(scrimmage.evaluate(Coin(), waits, episodes=4, progress=False).players[0].mean_return)
"""
    reply, printed = cell(kernel[1], code)
    assert printed == "1.0\n", reply


def test_an_exception_shows_the_cells_line_and_the_seed(kernel):
    reply, _ = cell(kernel[1], "scrimmage.evaluate(Coin(), faulty)")
    shown = "".join(reply["traceback"])
    assert reply["ename"] == "KeyError"
    assert "faulty" in shown and "episode with seed" in shown


def test_long_work_shows_a_bar_and_stops_when_interrupted(kernel):
    manager, client = kernel
    interrupted = []

    def interrupt_at_the_bar(text):
        if "/100000" in text and not interrupted:
            interrupted.append(time.monotonic())
            manager.interrupt_kernel()

    code = "scrimmage.evaluate(Coin(), lambda seen: time.sleep(0.01) or 0, episodes=100_000)"
    reply, _ = cell(client, code, interrupt_at_the_bar)
    assert reply["ename"] == "KeyboardInterrupt"
    reply, printed = cell(client, "print(len(scrimmage.evaluate(Coin(), Agent).rows))")
    assert "100" in printed, reply
