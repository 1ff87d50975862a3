"""Each check runs in a fresh process, as a new worker would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import scrimmage
from tests.services.env.environments.games.playing import start_manual

PROBE = """
import json, sys
import numpy as np
from scrimmage.services.env.environments import games
from scrimmage.shared.contracts.environments.specs import EnvChoice
light = "numba" not in sys.modules
env = games.make(EnvChoice(id="cartpole"), 1)
stats = env._kernels.advance.stats
idle = not stats.cache_hits and not stats.cache_misses
env.reset(np.arange(1), np.zeros(1, np.uint32))
env.step(np.arange(1), np.zeros((1, 1, 1), np.int64))
print(json.dumps({
    "lazy": light and idle and not env._kernels.scripted.signatures,
    "loaded": len(stats.cache_hits),
    "compiled": len(stats.cache_misses),
    "reward": env.frame.reward.item(),
    "modules": [name for name in sys.modules if ".games." in name or name == "PIL"],
}))
"""


def probe(**variables):
    command = [sys.executable, "-c", PROBE]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def test_a_new_process_loads_one_game_from_the_disk_cache():
    start_manual("cartpole")
    found = probe()
    assert (found["lazy"], found["loaded"], found["compiled"]) == (True, 1, 0)
    names = {name.rpartition(".")[2] for name in found["modules"]}
    assert names == {"rules", "cartpole", "cart_and_pole", "game", "batched", "compiling"}


def test_other_dtypes_and_layouts_compile_nothing_more():
    env = start_manual("connect4", 4).env
    env.step(np.arange(4, dtype=np.int32)[::2], np.broadcast_to(np.int8(3), (4, 2, 1)))
    env.reset(np.frombuffer(bytes(8), np.int64), np.zeros(1, np.int64))
    assert env.frame.turn.tolist() == [0, 0, 1, 0]
    assert len(env._kernels.advance.signatures) == 1


@pytest.mark.slow
def test_edited_rules_are_compiled_again(tmp_path):
    package = tmp_path / "scrimmage"
    shutil.copytree(Path(scrimmage.__file__).parent, package)
    assert probe(PYTHONPATH=str(tmp_path))["reward"] == 1
    rules = package / "services/env/environments/games/rules/cartpole.py"
    rules.write_text(rules.read_text().replace("reward[0] = 1.0", "reward[0] = 22.0"))
    assert probe(PYTHONPATH=str(tmp_path))["reward"] == 22
