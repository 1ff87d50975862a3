"""The command line and the client, as users meet them."""

import asyncio
import json
import signal
import subprocess
import sys

import psutil
import pytest

import scrimmage
from scrimmage.launcher.ports import LOOPBACK, listen, url_of
from scrimmage.shared.runtime.settings import settings
from tests.cluster import until
from tests.conftest import ROOT

CARTPOLE = ROOT / "examples" / "cartpole_ppo.zip"
COMMAND = [sys.executable, "-m", "scrimmage"]


def test_run_prints_a_table_or_one_json_document(cli, tmp_path):
    table = cli("run", "tictactoe", "scripted", "random", "--out", tmp_path / "rows.csv")
    assert table.exit_code == 0
    assert all(word in table.stdout for word in ("sampled actions", "95% interval", "scripted"))
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 101
    run = json.loads(cli("run", "cartpole", CARTPOLE, "--episodes", 3, "--json").stdout)
    assert run["players"][0]["mean_return"] == 500
    assert run["id"] in cli("jobs").stdout
    assert json.loads(cli("jobs", run["id"], "--json").stdout) == run
    assert run["players"][0]["policy_id"][:12] in cli("policies").stdout
    assert "grader" in cli("status").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["connect4", CARTPOLE, "random"], ["(4,)", "(6, 7, 2)"]),
        (["cartpole", ROOT / "README.md"], ["README.md", "checkpoint"]),
        (["cartpole", "missing.zip"], ["no file missing.zip"]),
        (["tictactoe", "random", "random", "random"], ["takes 2 policies"]),
        (["cartpole", "random", "--env-arg", "g"], ["K=V"]),
        (["cartpole", "random", "--out", "no/such/folder.csv"], ["Cannot write"]),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(cli, arguments, words):
    result = cli("run", *arguments)
    assert result.exit_code == 2
    assert all(word in result.stderr for word in words), result.stderr


def test_what_is_out_of_reach_is_named(cli, tmp_path):
    with listen(LOOPBACK, 0) as closed:
        url = url_of(closed)
    result = cli("status", "--url", url)
    assert (result.exit_code, "out of reach" in result.stderr) == (1, True)
    address = f"redis://:secret@{url.removeprefix('http://')}"
    served = subprocess.run(
        [*COMMAND, "serve", "grader", "--redis", address], capture_output=True, text=True
    )
    assert served.returncode == 1
    assert "out of reach" in served.stderr
    assert "secret" not in served.stderr
    assert "Traceback" not in served.stderr


def test_ctrl_c_cancels_the_run_and_leaves_no_process(tmp_path):
    arguments = ["run", "tictactoe", "random", "random", "-n", "100000000", "--workers=1"]
    command = subprocess.Popen([*COMMAND, *arguments, f"--data={tmp_path}"], stderr=subprocess.PIPE)
    until((tmp_path / "running").exists)
    with scrimmage.connect(data=tmp_path) as guest:
        until(guest.jobs)
        family = psutil.Process(command.pid).children(recursive=True)
    assert len(family) >= 6
    command.send_signal(signal.SIGINT)
    assert b"Traceback" not in command.communicate()[1]
    assert command.returncode == 130
    assert not [process for process in family if process.is_running()]

    with scrimmage.connect(data=tmp_path, workers=1) as later:
        assert [run.status for run in later.jobs()] == ["cancelled"]


def test_both_clients_work_inside_a_running_loop(client):
    async def notebook():
        plain = client.run("tictactoe", ["random", "random"])
        async with scrimmage.connect_async(client.url) as other:
            awaited = await other.run("tictactoe", ["random", "random"])
        return plain, awaited

    plain, awaited = asyncio.run(notebook())
    assert plain.players == awaited.players
    assert list(plain.to_pandas().wins) == [player.wins for player in plain.players]
    assert len(client.episodes(plain).to_pandas()) == 100
    assert plain.plot().get_xlabel() == "return"


def test_a_policy_may_be_named_or_be_an_earlier_player(client):
    first = client.run("cartpole", [{"policy": CARTPOLE, "name": "mine"}], episodes=2).players[0]
    assert (first.policy, first.mean_return) == ("mine", 500)
    assert client.run("cartpole", first, episodes=2).players == [first]
    pooled = client.run("tictactoe", iter(["random", ("random", "scripted")]), episodes=2)
    assert [player.policy for player in pooled.players] == ["random", "pool of 2"]
    assert [event.kind for event in client.results(pooled, "end")] == ["end"]


def test_a_progress_function_that_fails_ends_the_wait_and_the_run(client):
    seen = []

    def reenter(run):
        seen.append(run.id)
        client.status()

    with pytest.raises(scrimmage.ScrimmageError, match="cannot call its own client"):
        client.run("tictactoe", ["random", "random"], episodes=10**8, progress=reenter)
    assert client.get(seen[0]).status == "cancelled"


@pytest.mark.parametrize("command", [["up"], ["serve", "grader", "--redis=unix:///absent"]])
def test_a_bad_setting_is_named(cli, monkeypatch, command):
    monkeypatch.setenv("SCRIMMAGE_LEASE_SECONDS", "0")
    settings.cache_clear()
    result = cli(*command)
    assert (result.exit_code, "SCRIMMAGE_LEASE_SECONDS is '0'" in result.stderr) == (2, True)


def test_importing_the_client_loads_neither_torch_nor_numba():
    code = "import scrimmage, sys; scrimmage.connect; print({'torch', 'numba'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
