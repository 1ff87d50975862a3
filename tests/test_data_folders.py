"""Commands that share a data folder, and folders as they are found on real machines."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import scrimmage
from scrimmage.launcher.serve import raise_descriptor_limit
from tests.cluster import until
from tests.conftest import fetch
from tests.disk import SmallDisk

SCRIMMAGE = [sys.executable, "-m", "scrimmage"]
GAME = ("tictactoe", ["random", "random"])
BOT = """
from scrimmage.plugins import bot
from lean import ACTION

@bot("push", env="cartpole")
def push(observation, mask, rng):
    return ACTION(observation)

@bot("first", env="tictactoe")
def first(observation, mask, rng):
    return int(mask.argmax())
"""


@pytest.mark.slow
def test_two_commands_with_one_name_for_different_bots_each_play_their_own(tmp_path):
    """The plug-ins are alike, and differ only in a module that they import."""
    for name, rule in [("left", "0"), ("steady", "int(o[2] + o[3] > 0)")]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "push.py").write_text(BOT)
        (tmp_path / name / "lean.py").write_text(f"ACTION = lambda o: {rule}")

    def connect(name):
        plugins = [tmp_path / name / "push.py"]
        return scrimmage.connect(data=tmp_path / "data", plugins=plugins, workers=1)

    with connect("left") as left, connect("steady") as steady:
        for seed in range(4):
            options = {"episodes": 40, "max_steps": 50, "seed": seed}
            falls, stands = (c.run("cartpole", "bot:push", **options) for c in (left, steady))
            assert max(row.length for row in left.episodes(falls)) < 13
            assert stands.players[0].mean_return == 50
            assert not [w for w in falls.warnings + stands.warnings if "different code" in w]
        assert left.replay(stands, 0) == steady.replay(stands, 0)

        body = {"env": "cartpole", "policies": ["bot:push"], "episodes": 2}
        undecided = fetch(f"{left.url}/v1/runs", "POST", body).json
        assert "different code for bot:push" in undecided["warnings"][0]
        refused = fetch(f"{left.url}/v1/runs", "POST", body | {"plugins": ["0" * 12]})
        assert refused.json["error"]["code"] == "plugins_missing"


def test_a_copy_of_a_running_folder_gets_a_stack_of_its_own(client, stack_data, tmp_path):
    kept = client.run(*GAME, episodes=2)
    subprocess.run(["cp", "-a", stack_data, tmp_path / "copy"], check=False)
    with scrimmage.connect(data=tmp_path / "copy", workers=1) as copy:
        assert copy.url != client.url
        copy.delete(kept)
    assert client.get(kept).status == "done"


def test_a_store_that_ends_in_zeros_is_mended_and_a_copy_kept(tmp_path, caplog):
    with scrimmage.connect(data=tmp_path, workers=1) as client:
        rows = client.episodes(run := client.run(*GAME, episodes=20))
    (journal,) = tmp_path.glob("store/appendonlydir/*.incr.aof")
    damaged = journal.read_bytes() + b"*3\r\n$3\r\nSET\r\n$9\r\nhal" + bytes(3 * 2**20)
    journal.write_bytes(damaged)
    with scrimmage.connect(data=tmp_path, workers=1) as client:
        assert client.episodes(run) == rows
    (copy,) = tmp_path.glob("store/*.damaged-*")
    assert copy.read_bytes() == damaged and str(copy) in caplog.text


def test_a_read_only_or_full_folder_is_refused_with_the_cause():
    with SmallDisk() as disk:
        (data := disk.folder / "data").mkdir()
        with disk.full(), pytest.raises(scrimmage.ScrimmageError, match="disk is full"):
            scrimmage.connect(data=data)
        disk.remount("ro")
        for folder in (data, data / "new"):
            with pytest.raises(scrimmage.ScrimmageError, match="It is read-only"):
                scrimmage.connect(data=folder)


@pytest.mark.slow
def test_a_full_disk_is_named_and_work_goes_on_when_there_is_room(caplog):
    long = {"env": "connect4", "policies": ["mcts:30", "random"], "episodes": 6000}
    with SmallDisk() as disk, scrimmage.connect(data=disk.folder, workers=1) as client:
        expected = client.episodes(earlier := client.run(**long))
        run = client.run(**long, wait=False)
        with ThreadPoolExecutor() as threads, disk.full():
            waiting = threads.submit(client.wait, run)
            until(lambda: "its disk, which is full" in (client.get(run).waiting_for or ""))
            with pytest.raises(scrimmage.ScrimmageError, match="its disk, which is full"):
                client.run(*GAME)
            assert client.episodes(earlier) == expected
            until(lambda: "its disk, which is full" in caplog.text)
        assert client.episodes(waiting.result()) == expected


@pytest.mark.parametrize("killed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_ephemeral_command_leaves_nothing(tmp_path, killed):
    with tempfile.TemporaryDirectory() as scratch:
        places = {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path), "TMPDIR": scratch}
        command = [*SCRIMMAGE, "run", GAME[0], *GAME[1], "--ephemeral", "--workers=1", "--json"]
        command.append(f"--episodes={10**8 if killed else 10}")
        with subprocess.Popen(
            command, env=os.environ | places, cwd=tmp_path, stdout=subprocess.PIPE
        ) as process:
            if killed:
                until(lambda: list(Path(scratch).glob("*/grader.health")))
                process.kill()
                until(lambda: not list(Path(scratch).iterdir()))
            else:
                assert json.loads(process.communicate()[0])["episodes_done"] == 10
        assert [*Path(scratch).iterdir(), *tmp_path.iterdir()] == []


@pytest.mark.slow
def test_up_raises_its_descriptor_limit_and_restarts_what_hangs(tmp_path):
    command = ["prlimit", "--nofile=1024:", *SCRIMMAGE, "up", "--port=0", "--workers=1"]
    environment = os.environ | {"SCRIMMAGE_LEASE_SECONDS": "1", "SCRIMMAGE_DATA": str(tmp_path)}
    with ExitStack() as open_:
        up = open_.enter_context(
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        )
        open_.callback(up.terminate)
        url = up.stdout.readline().split()[-1]
        raise_descriptor_limit()
        for _ in range(1500):
            open_.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
        assert fetch(f"{url}/health").status == 200

        for name, word in [("gateway", "serve gateway"), ("store", "/store")]:
            children = psutil.Process(up.pid).children()
            next(c for c in children if word in " ".join(c.cmdline())).suspend()
            until(lambda name=name: f"{name} hung" in up.stdout.readline())
        until(lambda: fetch(f"{url}/health").status == 200)
        ran = subprocess.run(
            [*SCRIMMAGE, "run", GAME[0], *GAME[1], "--episodes=4", "--json", f"--url={url}"],
            capture_output=True,
            text=True,
            check=True,
        )
        assert f"{url}/#/jobs/{json.loads(ran.stdout)['id']}" in ran.stderr
