"""Suites of tasks, from the command line down to each task's own environment."""

import csv
import json
import re

import numpy as np
import pytest

import scrimmage
from scrimmage.shared import suites
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.parents import SweepRequest
from tests.conftest import ROOT

WAGES = {"dust": 0, "cook": 1000, "mend": -50}


def test_a_run_grades_each_task_and_the_whole(client):
    run = client.run("chores", ["bot:diligent"], task="all", episodes=30)
    rows = client.episodes(run)
    assert [row.task for row in rows] == [*WAGES] * 30
    for row in rows:
        noise = np.random.default_rng(row.seed).random(3)[2]
        assert row.returns[0] == pytest.approx(WAGES[row.task] + 3 + noise)
        assert row.reason == f"{row.task} done"
    (player,) = run.players
    for grade in player.tasks:
        own = [row.returns[0] for row in rows if row.task == grade.task]
        assert (grade.episodes, grade.mean_return) == (30, pytest.approx(np.mean(own)))
    low, high = player.mean_return_ci95
    assert low < np.mean([*WAGES.values()]) + 3.5 < high < low + 0.3  # The tasks are 1,050 apart.
    replay = client.replay(run, 4)
    assert replay.matches and replay.task == "cook"


def test_success_holds_at_the_last_step_or_at_any(client):
    def rates(**options):
        (player,) = client.run("chores", "bot:diligent", task="all", episodes=4, **options).players
        return [each.metrics["success"].mean for each in (*player.tasks, player)]

    assert rates() == pytest.approx([1, 0, 0, 1 / 3])
    assert rates(success="any") == [1, 1, 1, 1]


def test_the_command_prints_policies_side_by_side(cli, client, tmp_path):
    command = ("run", "chores", "bot:diligent", "bot:never_mends", "--task", "mend,dust", "-n", 5)
    ran = cli(*command, "--out", tmp_path / "tasks.md", "--plot", tmp_path / "tasks.png", "--json")
    first, second = json.loads(ran.stdout)["players"]
    pairs = zip(first["tasks"], second["tasks"], strict=True)
    leads = {ours["task"]: ours["mean_return"] - theirs["mean_return"] for ours, theirs in pairs}
    assert leads == pytest.approx({"mend": 3, "dust": 0})  # The noise cancels on common seeds.
    table = (tmp_path / "tasks.md").read_text()
    assert r"| task | bot:diligent | bot:never\_mends |" in table
    assert re.search(r"\| mend \| -4[67]\.\d+ \[.*\] \| -(49|50)\.\d+ \[", table)
    assert (tmp_path / "tasks.png").read_bytes().startswith(b"\x89PNG")
    cli(*command, "--out", tmp_path / "rows.csv")
    rows = list(csv.DictReader((tmp_path / "rows.csv").open()))
    assert [row["task"] for row in rows] == ["mend", "dust"] * 10
    assert [row["name_0"] for row in rows] == ["bot:diligent"] * 10 + ["bot:never_mends"] * 10


@pytest.mark.slow
def test_each_policy_side_by_side_gets_the_grade_of_a_run_of_its_own():
    options = {"precision": 6, "max_steps": 100, "progress": False}
    both = scrimmage.evaluate("cartpole", "random", "scripted", **options)
    alone = [scrimmage.evaluate("cartpole", name, **options) for name in ("random", "scripted")]
    assert both.players == [run.players[0] for run in alone]
    assert both.precision_reached
    for kind, episode in both.notable.items():
        assert both.rows[episode].seed == alone[0].rows[alone[0].notable[kind]].seed


@pytest.mark.parametrize("options", [{}, {"by": "success", "success": "any"}])
def test_a_duel_names_the_task_that_got_worse(client, options):
    duel = client.duel("chores", "bot:never_mends", "bot:diligent", task="all", **options)
    assert (duel.verdict, duel.worse_tasks) == ("rejected", ["mend"])
    assert [task.lead for task in duel.tasks] == pytest.approx([0, 0, -1 if options else -3])
    assert duel.games == 6 * duel.tasks[0].seeds < 1000
    assert "significantly worse on mend" in repr(duel)


@pytest.mark.parametrize("options", [{"episodes": 5}, {"precision": 0.5}, {"max_games": 300}])
def test_a_ranking_plays_every_task_equally(client, options):
    policies = ["random", "bot:never_mends", "bot:diligent"]
    ranking = client.rank("chores", policies, task="all", fresh=True, **options)
    assert ranking.players[0].policy == "bot:diligent"
    assert ranking.games <= options.get("max_games", 10_000)
    for player in ranking.players:
        (count,) = {task.episodes for task in player.tasks}
        assert count == options.get("episodes", count)
        assert player.mean_return == pytest.approx(np.mean([t.mean_return for t in player.tasks]))


def test_two_sides_play_every_task_equally(client):
    options = {"task": "all", "max_games": 200}
    duel = client.duel("bids", "bot:high", "random", **options)
    assert [task.seeds for task in duel.tasks] == [duel.games // 4] * 2
    assert duel.worse_tasks == ["lowest"]
    for player in client.rank("bids", ["random", "bot:high"], **options).players:
        assert len({task.episodes for task in player.tasks}) == 1


@pytest.mark.slow
def test_a_built_in_suite_is_the_same_in_the_callers_process(client):
    options = {"task": "hard,easy", "episodes": 300}
    here = scrimmage.evaluate("llm-control", "random", progress=False, **options)
    there = client.run("llm-control", "random", **options)
    assert here.players == there.players
    assert here.rows == client.episodes(there)


def test_a_function_learns_its_task():
    seen = []

    def policy(observation, task):
        seen.append(task)
        return 0

    options = {"episodes": 1, "max_steps": 1, "progress": False}
    scrimmage.evaluate("llm-control", policy, task="easy,hard", **options)
    scrimmage.evaluate("llm-control", policy, task="medium", **options)
    assert sorted(seen) == ["easy", "hard", "medium"]


@pytest.mark.slow
def test_each_task_keeps_its_own_time_limit(client):
    policy = ROOT / "examples/cartpole_ppo.zip"
    run = client.run("gyms", policy, task="CartPole-v0,CartPole-v1", episodes=1)
    assert [task.mean_return for task in run.players[0].tasks] == [200, 500]


@pytest.mark.slow
def test_a_fault_names_its_own_seed(client):
    with pytest.raises(ScrimmageError, match=r"seed (\d+), step 0.*broken by \1"):
        client.run("chores", "random", task="all", env_args={"broken": "mend"})


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("runs", {"task": "dust,iron"}, "no task 'iron'. The tasks are dust, cook, mend."),
        ("runs", {"task": "dust,dust"}, "'dust' is listed twice"),
        ("runs", {"task": "all", "env": "cartpole"}, "no tasks"),
        ("runs", {"task": "all", "env": "gyms"}, "'Acrobot-v1' has the observations Box"),
        ("runs", {"task": "all", "env": "gyms"}, "`task=CartPole-v0,CartPole-v1`, `task=Acrobot"),
        ("duels", {"task": "all", "policies": ["random"] * 2, "max_games": 4}, "max_games=18"),
        ("sweeps", {"task": "all"}, "start a run"),
        ("sweeps", {"sweep": {"task": ["dust"]}}, "start a run"),
    ],
)
def test_bad_input_is_refused_with_its_cause(http, path, body, words):
    reply = http("POST", f"/v1/{path}", {"env": "chores", "policies": ["random"]} | body)
    assert 400 <= reply.status < 500
    assert words in reply.json["error"]["message"]


@pytest.mark.parametrize("fields", [{"task": "all"}, {"sweep": {"task": ["easy", "hard"]}}])
def test_the_request_of_a_stored_sweep_over_tasks_is_still_read(fields):
    request = SweepRequest.model_validate({"env": "llm-control", "policies": ["random"]} | fields)
    assert request.model_dump(include=set(fields)) == fields


def test_a_live_session_takes_one_task(http):
    assert "one task" in http("POST", "/v1/sessions", {"env": "chores", "task": "all"}).text


@pytest.mark.parametrize("tasks", [2, 3, 10, 50, 130])
def test_a_seed_tells_its_task_and_keeps_its_low_digits(tasks):
    numbers = np.arange(1000 * tasks)
    seeds = suites.env_seeds(7, numbers, tasks)
    assert (suites.task_indices(seeds, tasks) == numbers % tasks).all()
    assert len(set(seeds[::tasks] % 50)) == 50
