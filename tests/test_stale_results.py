"""Results follow what foreign code reads: its files, its folder and its variables."""

import json
import subprocess
import sys
from contextlib import chdir, contextmanager

import numpy as np
import pytest

import scrimmage
from tests.cluster import until
from tests.conftest import fetch

PLUGIN = """
import itertools
import json
import os
import sqlite3
import time
from pathlib import Path

import gymnasium
import numpy as np
from scrimmage.plugins import bot, environment

# The plug-in's digest covers no module that is imported by its name, as in another package.
rules = __import__("rules")
CONFIG = json.loads(Path("config.json").read_text())
# Compiled code opens this file, and no one string names it, so only a spot check shows a change.
(HIDDEN,) = sqlite3.connect(".".join(["hidden", "db"])).execute("pragma user_version").fetchone()
WEIGHTS = np.load("weights.npy")
HELD_STEPS = itertools.count()


@environment("paid")
class Paid(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, scale=1, held=False):
        self.scale = scale
        self.held = held

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bonus = CONFIG.get("bonus", 0) * (seed == CONFIG.get("lucky_seed"))
        return np.zeros(1, np.float32), {}

    def step(self, action):
        is_due = self.held and next(HELD_STEPS) > 40
        while is_due and Path("hold").exists():
            time.sleep(0.01)
        time.sleep(0.005 * self.held)
        pay = CONFIG["pay"] + HIDDEN + rules.PAY + float(os.environ.get("PAY", 0)) + self.bonus
        return np.zeros(1, np.float32), self.scale * pay, True, False, {}


gymnasium.register("Paid-v0", Paid)


@bot("weighted", env="tictactoe")
def weighted(observation, mask, rng):
    return int(np.where(mask, WEIGHTS, -np.inf).argmax())


@bot("steady", env="tictactoe")
def steady(observation, mask, rng):
    return int(rng.choice(np.flatnonzero(mask)))


@bot("erratic", env="tictactoe")
def erratic(observation, mask, rng):
    return int(np.random.default_rng().choice(np.flatnonzero(mask)))
"""
CENTRE_FIRST = [2, 0, 1, 0, 9, 0, 1, 0, 3]
CENTRE_LAST = [3, 9, 2, 8, 0, 7, 1, 4, 1]


def project(folder, pay):
    folder.mkdir()
    (folder / "envs.py").write_text(PLUGIN)
    (folder / "rules.py").write_text("PAY = 0")
    configure(folder, pay=pay)
    hide(folder, 0)
    np.save(folder / "weights.npy", CENTRE_FIRST)
    return folder


def configure(folder, **config):
    (folder / "config.json").write_text(json.dumps(config))


def hide(folder, pay):
    script = f"import sqlite3; sqlite3.connect('hidden.db').execute('pragma user_version={pay}')"
    subprocess.run([sys.executable, "-S", "-c", script], cwd=folder, check=True)


@contextmanager
def command(folder, data, **variables):
    """A connection that was made in `folder`, with these environment variables."""
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        for name, value in variables.items():
            patch.setenv(name, value)
        client = scrimmage.connect(data=data, plugins=["envs.py"], workers=1)
    with client:
        yield client


def ranked(client, **options):
    ranking = client.rank("paid", ["random"], episodes=400, **options)
    return ranking.reused_episodes, ranking.players[0].mean_return


def pay(client, env="paid"):
    return client.run(env, "random", episodes=8).players[0].mean_return


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A project's folder, and a stack whose processes stay warm while its files are edited."""
    folder = project(tmp_path_factory.mktemp("stale") / "project", pay=1)
    with command(folder, folder.parent / "data") as client:
        yield folder, client


def test_episodes_are_reused_only_until_a_file_changes(running):
    folder, client = running
    configure(folder, pay=1)
    assert [ranked(client), ranked(client)] == [(0, 1), (400, 1)]
    hide(folder, 10)
    assert ranked(client) == (0, 11)
    hide(folder, 0)


@pytest.mark.slow
def test_a_plain_run_gets_no_process_that_holds_an_old_file_or_module(running):
    folder, client = running
    configure(folder, pay=2)
    assert pay(client) == 2
    configure(folder, pay=3)
    assert pay(client) == pay(client, "Paid-v0") == 3
    (folder / "rules.py").write_text("PAY = 100")
    assert pay(client) == 103
    (folder / "rules.py").write_text("PAY = 0")


@pytest.mark.slow
def test_a_change_that_one_episode_of_400_shows_is_played_anew(running):
    folder, client = running
    configure(folder, pay=1)
    first = client.rank("paid", ["random"], episodes=400, seed=5)
    configure(folder, pay=1, bonus=400, lucky_seed=client.episodes(first)[123].seed)
    assert ranked(client, seed=5) == (0, 2)
    assert ranked(client, seed=5) == (400, 2)


@pytest.mark.slow
def test_every_run_of_a_sweep_is_checked(running):
    folder, client = running

    def swept():
        sweep = client.sweep("Paid-v0", "random", {"scale": [1, 2, 3]}, episodes=20)
        return sweep.reused_episodes, [point.players[0].mean_return for point in sweep.points]

    configure(folder, pay=1)
    assert [swept(), swept()] == [(0, [1, 2, 3]), (60, [1, 2, 3])]
    hide(folder, 4)
    assert swept() == (0, [5, 10, 15])
    hide(folder, 0)


MUJOCO_PLUGIN = """
import sqlite3

import gymnasium
import mujoco
import numpy as np
from scrimmage.plugins import environment

MODEL = mujoco.MjModel.from_xml_path("/".join(["assets", "robot.xml"]))
(BONUS,) = sqlite3.connect("hidden.db").execute("pragma user_version").fetchone()


@environment("paid")
class Weighed(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), MODEL.body_mass.sum() + BONUS, True, False, {}
"""


@pytest.mark.slow
def test_a_plain_run_follows_files_that_compiled_code_opened_at_import(tmp_path):
    body = '<mujoco><worldbody><body><geom size="1" mass="{}"/></body></worldbody></mujoco>'
    assets = tmp_path / "assets"
    assets.mkdir()
    (tmp_path / "envs.py").write_text(MUJOCO_PLUGIN)
    (assets / "robot.xml").write_text('<mujoco><include file="body.xml"/></mujoco>')
    (assets / "body.xml").write_text(body.format(2))
    hide(tmp_path, 0)
    with command(tmp_path, tmp_path / "data") as client:
        assert pay(client) == pytest.approx(2)
        (assets / "body.xml").write_text(body.format(3))
        assert pay(client) == pytest.approx(3)
        hide(tmp_path, 10)
        assert pay(client) == pytest.approx(13)


def scores(board):
    return {player.policy: (player.games, player.wins) for player in board.players}


@pytest.mark.slow
@pytest.mark.parametrize("first", ["bot:weighted", "random"])
def test_a_league_rates_a_bot_anew_when_its_weights_change(running, first):
    folder, client = running
    league = first.removeprefix("bot:")
    members = list(dict.fromkeys([first, "random", "bot:steady", "bot:weighted"]))

    def add(*names):
        return client.rank("tictactoe", list(names), league=league, games=400, seed=1)

    np.save(folder / "weights.npy", CENTRE_FIRST)
    add(*members)
    before = scores(client.league(league))
    np.save(folder / "weights.npy", np.multiply(CENTRE_FIRST, 2))  # The same moves.
    assert add("bot:weighted").episodes_done == 0

    np.save(folder / "weights.npy", CENTRE_LAST)
    again = add("random")
    after = scores(client.league(league))
    games, wins = after["bot:weighted"]
    assert again.episodes_done == games
    assert [name for name in members if any(name in text for text in again.warnings[:1])] == [
        "bot:weighted"
    ]
    assert {name: after[name][0] for name in members} == {n: before[n][0] for n in members}
    alone = client.run("tictactoe", ["bot:weighted", "random"], episodes=2000, seed=2).players[0]
    assert wins / games == pytest.approx(alone.wins / 2000, abs=0.08)
    assert wins / games < before["bot:weighted"][1] / games - 0.2
    assert add("bot:weighted").episodes_done == 0


@pytest.mark.slow
def test_a_bot_that_cannot_be_checked_is_rated_anew_whenever_it_is_named(running):
    _, client = running
    named = [["random", "bot:erratic"], ["random"], ["bot:erratic"]]
    jobs = [client.rank("tictactoe", names, league="erratic", games=16) for names in named]
    assert [job.episodes_done for job in jobs] == [16, 0, 16]
    assert scores(client.league("erratic"))["bot:erratic"][0] == 16


@pytest.mark.slow
def test_episodes_are_not_reused_across_a_variable(tmp_path):
    folder = project(tmp_path / "project", pay=1)
    results = []
    for variables in ({}, {"PAY": "100"}, {"PAY": "100", "TERM": "another"}):
        with command(folder, tmp_path / "data", **variables) as client:
            results.append(ranked(client))
    assert results == [(0, 1), (0, 101), (400, 101)]


@pytest.mark.slow
def test_a_command_without_plugins_plays_a_library_with_its_own_variables(tmp_path, monkeypatch):
    # With this variable, BabyAI pays only for the action "done", and a wrong one ends the episode.
    def lengths(client):
        run = client.run("BabyAI-GoToRedBallNoDists-v0", "random", episodes=8, seed=0)
        return [episode.length for episode in client.episodes(run)]

    with scrimmage.connect(data=tmp_path, workers=1) as first:
        monkeypatch.setenv("BABYAI_DONE_ACTIONS", "1")
        with scrimmage.connect(data=tmp_path) as second:
            assert sum(lengths(second)) < sum(lengths(first)) / 2


@pytest.mark.slow
def test_each_command_plays_with_its_own_folder_and_variables(tmp_path):
    one = project(tmp_path / "one", pay=1)
    two = project(tmp_path / "two", pay=2)
    data = tmp_path / "data"
    secret = "a-value-that-is-never-stored"
    with (
        command(one, data, PAY="10") as first,
        command(two, data, KEY=secret) as other_folder,
        command(one, data, PAY="20") as other_variable,
    ):
        clients = (first, other_folder, other_variable)
        for env in ("paid", "Paid-v0"):
            jobs = [c.run(env, "random", episodes=200, wait=False) for c in clients]
            means = [
                c.wait(job).players[0].mean_return for c, job in zip(clients, jobs, strict=True)
            ]
            assert means == [11, 2, 21]
        assert [ranked(client) for client in clients] == [(0, 11), (0, 2), (0, 21)]

        body = {"env": "paid", "policies": ["random"], "episodes": 2}
        assert "Several commands" in fetch(f"{first.url}/v1/runs", "POST", body).json["warnings"][0]
        assert secret not in fetch(f"{first.url}/v1/status").text
        (two / "config.json").unlink()
        with pytest.raises(scrimmage.ScrimmageError, match=r"config\.json"):
            pay(other_folder)
    stored = [path.read_bytes() for path in data.rglob("*") if path.is_file()]
    assert stored and not any(secret.encode() in content for content in stored)


@pytest.mark.slow
def test_a_command_beside_up_has_its_own_variables_and_a_job_left_behind_is_not_mixed(tmp_path):
    folder = project(tmp_path / "project", pay=1)
    data = tmp_path / "data"
    arguments = ["up", f"--data={data}", "--port=0", "--workers=1", "--plugin=envs.py"]
    with subprocess.Popen(
        [sys.executable, "-m", "scrimmage", *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
    ) as up:
        try:
            assert b"is up" in up.stdout.readline()
            with scrimmage.connect(data=data) as plain:

                def left_behind(**variables):
                    (folder / "hold").touch()
                    with command(folder, data, **variables) as client:
                        held = {"episodes": 64, "env_args": {"held": True}}
                        job = client.run("paid", "random", wait=False, **held)
                        until(lambda: client.get(job).episodes_done)
                    (folder / "hold").unlink()
                    return job

                assert plain.wait(left_behind(UNREAD="1")).players[0].mean_return == 1
                job = left_behind(PAY="5")
                until(lambda: "folder and environment" in (plain.get(job).waiting_for or ""))
                assert pay(plain) == 1
                with command(folder, data, PAY="5") as client:
                    assert client.wait(job).players[0].mean_return == 6
        finally:
            up.terminate()
