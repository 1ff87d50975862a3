"""The library and a remote client work without the modules and calls that Windows lacks."""

import subprocess
import sys

from tests.conftest import ROOT

WITHOUT_UNIX = """
import os, signal, socket, sys
import asyncio, multiprocessing.connection, subprocess, psutil  # Each has a Windows branch.

for name in ("fcntl", "grp", "pwd", "resource", "termios", "uvloop", "setproctitle"):
    sys.modules[name] = None
for name in ("fork", "getuid", "killpg", "memfd_create", "sched_getaffinity", "setsid"):
    delattr(os, name)
for name in ("SIGALRM", "SIGKILL", "setitimer"):
    delattr(signal, name)

import scrimmage
"""


def output_of(code, *arguments):
    command = [sys.executable, "-c", WITHOUT_UNIX + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_evaluate_rank_and_duel():
    code = """
import gymnasium as gym
make = lambda: gym.make("CartPole-v1", max_episode_steps=20)
lean = lambda seen: int(seen[2] + seen[3] > 0)
print(scrimmage.evaluate(make(), "examples/cartpole_ppo.zip", episodes=4).players[0].mean_return)
print(scrimmage.rank(make, {"lean": lean, "left": lambda seen: 0}).players[0].policy)
print(scrimmage.duel("cartpole", lean, "random").verdict)
print({"aiohttp", "redis", "torch"} & set(sys.modules))
"""
    assert output_of(code) == ["20.0", "lean", "accepted", "set()"]


def test_the_client_of_a_remote_gateway(client):
    code = """
with scrimmage.connect(sys.argv[1]) as client:
    print(client.run("cartpole", "examples/cartpole_ppo.zip", episodes=2).episodes_done)
"""
    assert output_of(code, client.url) == ["2"]
