"""Plays on OpenEnv's own server, and compares with a loop of OpenEnv's own client."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import scrimmage
from benchmarks.openenv_peer import NO_TELEMETRY
from scrimmage import ScrimmageError
from scrimmage.launcher.ports import LOOPBACK, listen, url_of
from scrimmage.services.env.environments.openenv import sessions
from scrimmage.services.env.environments.openenv.servers import EnvServer
from tests.agents.scripted_server import KEY, Scripted, ScriptedServer
from tests.cluster import until
from tests.conftest import ROOT, fetch, required

pytestmark = pytest.mark.slow

THIRDS = "bot:guesser(parts=3)"
"""It plays as the loop of OpenEnv's own client does."""


@pytest.fixture(scope="module")
def url():
    cure = "Set SCRIMMAGE_OPENENV_PYTHON, as `make test-slow` does."
    python = required(os.environ.get("SCRIMMAGE_OPENENV_PYTHON"), cure)
    with listen(LOOPBACK, 0) as listener:
        server = subprocess.Popen(
            [python, Path(__file__).with_name("real_servers.py"), str(listener.fileno())],
            pass_fds=[listener.fileno()],
            env=os.environ | NO_TELEMETRY | {"PYTHONPATH": str(ROOT)},
        )
        address = url_of(listener)
    try:
        assert fetch(f"{address}/one/health").status == 200
        yield address
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def model():
    with ScriptedServer() as server:
        yield server


@pytest.fixture(scope="module")
def stack(url, model):
    """Its two workers compete for each server's sessions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCRIMMAGE_KEY_M", KEY)
        with scrimmage.connect(
            ephemeral=True,
            workers=2,
            plugins=[ROOT / "examples/openenv_agent.py"],
            models=[model.declared()],
            env_servers=[f"{name}={url}/{name}" for name in ("one", "eight", "unseeded", "tasks")],
        ) as client:
            yield client


def assert_as_own_client(url, rows):
    expected = fetch(
        f"{url}/own-client/reference",
        "POST",
        [row["seed"] for row in rows],
        {"Content-Type": "application/json"},
    ).json
    assert [[row["returns"][0], row["length"]] for row in rows] == expected
    assert len({tuple(episode) for episode in expected}) > 2


def thirds(observation):
    return {"number": (2 * observation["low"] + observation["high"]) // 3}


def last_seen(body):
    text = body["messages"][-1]["content"]
    return json.loads(text[text.rindex('{"low"') :].splitlines()[0])


@pytest.mark.parametrize(("name", "limit"), [("one", 1), ("eight", 8)])
def test_episodes_equal_those_of_its_own_client(stack, url, name, limit):
    run = stack.run(f"openenv:{name}", THIRDS, episodes=60)
    assert_as_own_client(url, stack.episodes(run.id))
    assert fetch(f"{url}/most-sessions/{name}", "POST").json == limit
    assert not run.warnings
    assert stack.replay(run.id, 7).matches


def test_two_jobs_share_one_session(stack, url):
    jobs = [stack.run("openenv:one", THIRDS, episodes=15, seed=seed, wait=False) for seed in (1, 2)]
    for job in jobs:
        assert_as_own_client(url, stack.episodes(stack.wait(job.id).id))


def test_a_busy_batch_lets_another_have_the_only_session(url, monkeypatch):
    monkeypatch.setattr(sessions, "TURN_SECONDS", 0.1)
    server = EnvServer("one", f"{url}/one")
    with (
        closing(sessions.ServerSessionPool(server, 60)) as busy,
        closing(sessions.ServerSessionPool(server, 60)) as waiting,
    ):
        held = busy.wait_for(60)
        assert waiting.take() is None

        def play_on():
            nonlocal held
            if held:
                busy.give_back(held)
            held = busy.take()
            return waiting.take()

        until(play_on)
        assert held is None


def test_a_live_session_plays_with_dicts(stack):
    with stack.session("openenv:eight") as session:
        assert session.reset()["observation"]["low"] == 1
        seen = session.step({"number": 50})["observation"]
    assert seen["low"] >= 50 or seen["high"] <= 50


@pytest.mark.parametrize("name", ["one", "eight"])
def test_an_episode_whose_socket_is_lost_starts_again(stack, url, name):
    stack.run(f"openenv:{name}", THIRDS, episodes=4)  # The trial and random play come first.
    fetch(f"{url}/drop/2", "POST")
    run = stack.run(f"openenv:{name}", THIRDS, episodes=30, seed=3)
    assert run.restarted_episodes in (1, 2) and fetch(f"{url}/drop/0", "POST").status == 200
    assert_as_own_client(url, stack.episodes(run.id))


def test_a_server_that_ignores_seeds_is_said_to_and_still_replays(stack):
    run = stack.run("openenv:unseeded", THIRDS, episodes=20)
    assert "two different episodes for one seed" in " ".join(run.warnings)
    for row in stack.episodes(run.id)[:4]:
        replay = stack.replay(run.id, row["episode"])
        assert replay.matches and len(replay.frames) == row["length"] + 1


def test_a_duel_on_a_server_that_ignores_seeds_claims_no_common_seeds(stack):
    duel = stack.duel("openenv:unseeded", THIRDS, "random", max_games=64)
    assert "not paired" in " ".join(duel.warnings)
    assert not re.search("(common|same) seeds|seeds each", repr(duel))
    low, high = duel.return_difference_ci95
    assert low < duel.return_difference < high


def test_envs_check_takes_a_server(url):
    words = ["envs", "check", "openenv:guess", "--env-server", f"guess={url}/eight", "--json"]
    report = json.loads(subprocess.check_output([sys.executable, "-m", "scrimmage", *words]))
    found = {check["name"]: check["status"] for check in report["checks"]}
    assert report["passed"] and found["play"] == found["seed"] == "passed"


@pytest.mark.parametrize(("name", "reused"), [("eight", 6), ("unseeded", 0)])
def test_episodes_are_reused_only_where_seeds_are_honoured(stack, name, reused):
    stack.rank(f"openenv:{name}", ["random", THIRDS], episodes=6)
    again = stack.rank(f"openenv:{name}", ["random", THIRDS], episodes=6)
    assert again.get("reused_episodes", 0) == reused


@pytest.mark.parametrize("name", ["one", "unseeded"])
def test_a_model_is_shown_the_schema_and_told_of_a_refused_action(stack, model, name):
    def script(body):
        if len(body["messages"]) == 1:
            return Scripted('{"number": 0}')
        seen = last_seen(body)
        return Scripted(f'```json\n{{"number": {(seen["low"] + seen["high"]) // 2}}}\n```')

    model.follow(script)
    run = stack.run(f"openenv:{name}", "llm:m", episodes=4)
    assert run.players[0].mean_return == 1
    assert run.players[0].replies.illegal == 4
    first, _, told, *_ = max((body["messages"] for body in model.requests), key=len)
    assert '"maximum": 100' in first["content"] and "The secret is at least" in first["content"]
    assert "greater than or equal to 1" in told["content"]
    assert stack.replay(run.id, 0).matches


def test_a_models_episodes_wait_for_the_server_together(stack, url, model):
    """Two workers that stepped one episode at a time would never have three in a step."""
    model.follow(lambda body: Scripted('{"number": 50}'))
    stack.run("openenv:eight", "llm:m", episodes=6, max_steps=1)  # Random play comes first.
    fetch(f"{url}/meet", "POST")
    assert stack.run("openenv:eight", "llm:m", episodes=6, max_steps=1).steps == 6


def test_a_model_that_gives_no_json_forfeits(stack, model):
    model.follow(lambda body: Scripted("Fifty."))
    run = stack.run("openenv:eight", "llm:m", episodes=2, bounds=(0, 1))
    assert (run.players[0].mean_return, run.players[0].illegal_actions) == (0, 2)


def test_the_tasks_that_a_server_lists_are_a_suite(stack):
    run = stack.run("openenv:tasks", "bot:guesser", episodes=2, task="all")
    lengths = {row["task"]: row["length"] for row in stack.episodes(run.id)}
    assert lengths == {"test-0": 1, "test-1": 2, "test-2": 6}


def test_evaluate_plays_with_one_session_and_applies_the_rule_for_illegal_actions(url):
    declared = [f"guess={url}/one"]
    run = scrimmage.evaluate("openenv:guess", thirds, episodes=30, env_servers=declared)
    assert_as_own_client(url, run.rows)
    with pytest.raises(ScrimmageError, match="number: Input should be less than or equal to 100"):
        scrimmage.evaluate("openenv:guess", lambda _: {"number": 101}, env_servers=declared)
    replaced = scrimmage.evaluate(
        "openenv:guess", lambda _: {}, episodes=5, on_illegal="random", env_servers=declared
    )
    assert replaced.players[0].illegal_actions == sum(row["length"] for row in replaced.rows)
