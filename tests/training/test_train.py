import csv
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.training import gymnasium_mean
from scrimmage import RunFailed, ScrimmageError
from scrimmage.client.training.model import TrainableModel
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import Side

METHODS = ["random-search", "hill-climb", "reinforce"]
BRIEF = {"max_steps": 30, "confirmations": 10}


@pytest.mark.parametrize(
    "method", ["random-search", "hill-climb", pytest.param("reinforce", marks=pytest.mark.slow)]
)
def test_each_method_solves_cartpole_and_leaves_only_its_best(client, cli, http, tmp_path, method):
    out, known = tmp_path / "best.safetensors", {policy.id for policy in client.policies()}
    populations = http("GET", "/v1/populations").json

    result = cli("train", "cartpole", "--method", method, "--target", 475, "--out", out, "--json")

    training = json.loads(result.stdout)
    assert (result.exit_code, training["status"]) == (0, "reached")
    assert "episodes: best" in result.stderr
    assert gymnasium_mean(out, range(100)) >= 475
    assert {policy.id for policy in client.policies()} - known == {training["policy_id"]}
    assert client.upload(out).id == training["policy_id"]
    assert http("GET", "/v1/populations").json == populations


def test_a_policy_trained_on_llm_control_beats_the_scripted_one(client):
    training = client.train("llm-control", "hill-climb", target=140)
    assert training.status == "reached"
    assert client.run("llm-control", [training.policy_id], seed=99).players[0].mean_return >= 140


@pytest.mark.parametrize(
    ("method", "target", "options"),
    [("hill-climb", 0.2, {"trials": 100, "population": 32, "hidden": [8]}), ("reinforce", 0.4, {})],
)
def test_it_learns_a_masked_game_against_an_opponent(client, method, target, options):
    training = client.train(
        "tictactoe", method, opponent="random", target=target, budget=40_000, **options
    )
    run = client.run("tictactoe", [training.policy_id, "random"], episodes=2000, seed=99)
    assert training.status == "reached"
    assert run.players[0].mean_return > target


def test_reinforce_learns_continuous_actions(client):
    # With no time to reach the flag, all that is left to learn is to spend less on the engine.
    options = {"max_steps": 5, "confirmations": 10, "trials": 16, "actions": "sample"}
    training = client.train("MountainCarContinuous-v0", "reinforce", target=-0.1, **options)
    assert training.curve[0].mean_return < -0.2
    assert training.status == "reached"


@pytest.mark.parametrize("method", METHODS)
def test_one_seed_gives_one_result(client, method):
    size = (
        {"trials": 8, "budget": 70} if method == "reinforce" else {"population": 4, "budget": 150}
    )
    first, again, other = (
        client.train("llm-control", method, seed=seed, **size, **BRIEF) for seed in (1, 1, 2)
    )
    assert len(first.curve) > 1
    assert (first.curve, first.policy_id) == (again.curve, again.policy_id)
    assert first.policy_id != other.policy_id


def test_luck_in_the_trials_does_not_reach_the_target(client):
    options = {"population": 50, "trials": 2, "budget": 1000, "actions": "greedy"}
    training = client.train("tictactoe", "random-search", opponent="random", target=0.9, **options)
    assert all(row.best_return == 1 and row.confirmed_return < 0.8 for row in training.curve)
    assert training.status == "budget_spent"
    assert 700 < training.episodes_done <= 1000


def test_the_horizon_cuts_training_episodes_but_not_evaluations(client):
    training = client.train(
        "cartpole", "reinforce", horizon=4, budget=40, trials=8, confirmations=10
    )
    assert training.curve[0].mean_return == 4 < training.curve[0].best_return


def test_a_spent_budget_is_said_with_the_best_so_far_and_its_curve(cli, tmp_path):
    out, curve, plot = (tmp_path / name for name in ("best.safetensors", "curve.csv", "curve.png"))
    files = ("--out", out, "--curve", curve, "--plot", plot)
    limits = ("--budget", 300, "--population", 8, "--confirmations", 10, "--max-steps", 20)

    result = cli("train", "cartpole", "--target", 400, *limits, *files)

    assert result.exit_code == 1
    assert "budget of 300 episodes is spent, and the target 400 was not reached" in result.stdout
    rows = list(csv.DictReader(curve.read_text().splitlines()))
    assert [int(row["generation"]) for row in rows] == [1, 2, 3]
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert cli("run", "cartpole", out, "-n", 2, "--max-steps", 20).exit_code == 0


@pytest.mark.parametrize("method", METHODS)
def test_the_default_sizes_shrink_to_fit_a_small_budget(client, method):
    training = client.train("cartpole", method, target=475, budget=60, max_steps=5)
    assert (training.status, training.confirmations) == ("budget_spent", 15)
    assert training.policy_id and 30 < training.episodes_done <= 60


@pytest.mark.parametrize(
    ("method", "options"),
    [("hill-climb", {"mean": 4e5, "population": 2}), ("reinforce", {"learning_rate": 1e30})],
)
def test_diverging_weights_fail_with_the_best_so_far_kept(client, tmp_path, method, options):
    out = tmp_path / "best.safetensors"
    with pytest.raises(RunFailed, match="weights have diverged") as failure:
        client.train("cartpole", method, out=out, **options, **BRIEF)
    training = failure.value.run
    assert training.status == "failed"
    assert client.upload(out).id == training.policy_id
    assert list(training.to_pandas().generation) == list(np.arange(len(training.curve)) + 1)


def test_ctrl_c_keeps_the_best_so_far(client, tmp_path):
    out = tmp_path / "best.safetensors"
    command = [sys.executable, "-m", "scrimmage", "train", "llm-control", "--json", "--out", out]
    with subprocess.Popen(
        [*command, "--budget", "1000000000", "--population", "4", "--max-steps", "20"],
        env=os.environ | {"SCRIMMAGE_URL": client.url},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        first_news = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        training = json.loads(process.stdout.read())
    assert b"best" in first_news
    assert (process.returncode, training["status"]) == (130, "interrupted")
    assert client.upload(out).id == training["policy_id"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cartpole --target 501", "no return of cartpole is above 500"),
        ("cartpole --target nan", "target cannot be nan"),
        ("connect4", "--opponent random"),
        ("cartpole --opponent random", "has one side"),
        ("connect4 --opponent nobody", "no policy 'nobody'"),
        ("connect4 --opponent random --side 2", "no side 2"),
        ("cartpole --budget 10", "too small"),
        ("cartpole --learning-rate 0.1", "hill-climb has no option 'learning_rate'"),
        ("cartpole --std -1", "std cannot be -1"),
        ("cartpole --std 1e30", "diverged"),
        ("cartpole --hidden 4096 --hidden 4096", "too large"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, arguments, cause):
    result = cli("train", *arguments.split())
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("seen", "acted", "cause"),
    [
        (Space.box(0, 255, (84, 84, 3), np.uint8), Space.discrete(4), "take flat ones"),
        (Space.discrete(2), Space.tuple_of([Space.discrete(2), Space.box(0, 1, (1,))]), "all"),
    ],
)
def test_spaces_that_cannot_be_trained_on_are_named(seen, acted, cause):
    side = Side(name="agent", seats=(0,), observation_space=seen, action_space=acted)
    with pytest.raises(ScrimmageError, match=cause):
        TrainableModel(side, [], "tanh", explores=False)
