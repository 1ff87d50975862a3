"""Other people's clients: the `openenv` package's, MCP's own, and Node's fetch."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import gymnasium
import pytest

from benchmarks.openenv_peer import NO_TELEMETRY
from tests.conftest import ROOT, required


@pytest.fixture(scope="module")
def seen(client):
    """One process plays everything, since importing `openenv` takes seconds."""
    cure = "Set SCRIMMAGE_OPENENV_PYTHON, as `make test-slow` does."
    python = required(os.environ.get("SCRIMMAGE_OPENENV_PYTHON"), cure)
    script = Path(__file__).with_name("real_clients.py")
    with tempfile.TemporaryDirectory() as gate:
        command, environment = [python, script, client.url, gate], os.environ | NO_TELEMETRY
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "/envs/llm-control", "/envs/CartPole-v1", "/envs/connect4"])
def test_the_validator_passes_and_every_client_plays_the_same_episode(seen, prefix):
    status, report = seen[prefix]["validate"]
    assert status == 0 and json.loads(report)["passed"], report
    first, *others = seen[prefix]["episodes"]
    assert others == [first] * 3
    assert first["steps"] == len(first["rewards"]) > 3


@pytest.mark.slow
def test_those_episodes_follow_the_rules(seen):
    control = seen[""]["episodes"][0]
    assert (control["steps"], sum(control["rewards"])) == (51, -109)
    cart, local = seen["/envs/CartPole-v1"]["episodes"][0], gymnasium.make("CartPole-v1")
    local.reset(seed=5)
    last, _, terminated, *_ = [local.step(0) for _ in cart["rewards"]][-1]
    assert terminated and cart["last"]["obs"] == last.tolist()


@pytest.mark.slow
def test_a_client_that_gives_up_never_gets_the_late_reply(seen):
    assert "Reset first" in seen["gave up"]["step"]
    assert seen["gave up"]["reset"] == 0


def test_node_lists_environments_reads_spaces_and_plays(client):
    node = required(shutil.which("node"), "Install Node 18 or later.")

    def play(*arguments):
        command = [node, ROOT / "examples" / "play.mjs", *arguments]
        environment = os.environ | {"SCRIMMAGE_URL": client.url}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    done = play("connect4", "mcts:50")
    assert done.returncode == 0, done.stderr
    assert re.search(r"Environments: .*llm-control", done.stdout)
    assert re.search(r'Side yellow plays {"type":"Discrete".*"n":7', done.stdout)
    assert re.search(r"Return (-1|0|1) after \d+ steps: .+\nEpisodes graded: 1", done.stdout)
    refused = play("conect4")
    assert refused.returncode == 1 and "connect4" in refused.stderr
