"""A tracker leaves the user's own wandb run alone, and records nothing of the command line."""

import os
import subprocess
import sys

import pytest

from scrimmage import ScrimmageError, Tracker

PROGRAM = """
import sys
import scrimmage
import wandb

def comparison(step):
    score = {"algorithm": "ppo", "env": "e", "seed": 0, "step": step, "score": 1.0}
    return {"algorithms": [], "scores": [score]}

def start_own():
    # The user's run keeps the command line out too, so any trace of it is the tracker's.
    arguments, sys.argv = sys.argv, sys.argv[:1]
    run = wandb.init(project="training")
    sys.argv = arguments
    return run

own = start_own() if sys.argv[1] == "own run first" else None
with scrimmage.Tracker(wandb="grades") as tracker:
    own = own or start_own()
    tracker.log(comparison(10))
assert wandb.run is own and own.project == "training"
wandb.log({"own_loss": 0.5})
own.finish()
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


@pytest.mark.slow
@pytest.mark.parametrize("order", ["own run first", "tracker first"])
def test_the_users_run_stays_theirs_and_no_token_is_recorded(tmp_path, order):
    secrets = ["--token", "hush-1", "--redis=redis://:hush-2@localhost"]
    variables = os.environ | {"WANDB_RUN_ID": "mine", "SCRIMMAGE_TOKEN": "hush-3"}
    subprocess.run([sys.executable, "-c", PROGRAM, order, *secrets], env=variables, check=True)
    logs = {log.stem: log.read_bytes() for log in tmp_path.glob("wandb/offline-run*/*.wandb")}
    own = logs.pop("run-mine")
    (tracked,) = logs.values()
    assert b"own_loss" in own and b"ppo/e/seed0/score" not in own
    assert b"own_loss" not in tracked and b"ppo/e/seed0/score" in tracked
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and b"hush" in file.read_bytes()
    ]


@pytest.mark.slow
def test_a_run_that_cannot_start_says_why():
    with pytest.raises(ScrimmageError, match=r"wandb could not start: .*project"):
        Tracker(wandb="no/slashes")
