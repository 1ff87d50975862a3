"""What another Unix user of the machine can do with a gateway and a data folder of ours."""

import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import scrimmage
from scrimmage.launcher.access import kept_token
from scrimmage.launcher.folder import data_folder
from scrimmage.launcher.ports import listen
from scrimmage.shared.runtime.socket_owners import socket_owner
from tests.cluster import Cluster
from tests.conftest import fetch, required

OTHER_USER = 54321
GAME = ("tictactoe", ["random", "random"])
WEBSOCKET = [
    "-HConnection: Upgrade",
    "-HUpgrade: websocket",
    "-HSec-WebSocket-Version: 13",
    "-HSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==",
]


def run_as(user, *command):
    if os.geteuid() != 0:
        pytest.skip("Only root can act as another user.")
    return subprocess.run(
        command, user=user, group=user, extra_groups=[], cwd="/", capture_output=True, text=True
    )


def status_for(user, url, *options):
    curl = required(shutil.which("curl"), "needs curl")
    quiet = ["-qsgo", "/dev/null", "--noproxy", "*", "--max-time", "30", "-w", "%{http_code}"]
    return int(run_as(user, curl, *quiet, *options, url).stdout)


@contextmanager
def started(data, *arguments):
    """The link that `scrimmage up` or `serve` prints."""
    command = [sys.executable, "-m", "scrimmage", *arguments, "--port=0"]
    environment = os.environ | {"SCRIMMAGE_DATA": str(data)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def test_a_commands_gateway_serves_only_its_own_user(client):
    run = client.run(*GAME, episodes=2)
    job = f"{client.url}/v1/runs/{run.id}"
    assert status_for(os.geteuid(), job) == 200
    assert status_for(OTHER_USER, job) == 403
    assert status_for(OTHER_USER, job, "-XDELETE") == 403
    assert status_for(OTHER_USER, f"{client.url}/ws", *WEBSOCKET) == 403
    assert status_for(OTHER_USER, f"{client.url}/health") == 200
    assert client.get(run).status == "done"

    through_ipv6 = job.replace("127.0.0.1", "[::ffff:127.0.0.1]")
    assert status_for(os.geteuid(), through_ipv6) == 200
    assert status_for(OTHER_USER, through_ipv6) == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_socket_that_was_closed_has_no_owner(host):
    """Linux calls it root's, so a caller could otherwise send a request and hang up at once."""
    with listen(host, 0) as listener:
        gateway = listener.getsockname()
        with socket.create_connection(gateway[:2]):
            accepted, caller = listener.accept()
            assert socket_owner(caller, gateway) == socket_owner(gateway) == os.geteuid()
        with accepted:
            assert socket_owner(caller, gateway) is None
        assert socket_owner(gateway, (host, 1)) is None


@pytest.mark.slow
@pytest.mark.parametrize(("option", "status"), [("--host=::1", 403), ("--no-token", 200)])
def test_up_serves_another_user_only_if_told_to(tmp_path, option, status):
    with started(tmp_path, "up", "--workers=1", option) as url:
        assert status_for(os.geteuid(), f"{url}/v1/status") == 200
        assert status_for(OTHER_USER, f"{url}/v1/status") == status


@pytest.mark.slow
def test_beyond_loopback_a_token_is_made_kept_and_printed(tmp_path):
    with started(tmp_path, "up", "--workers=1", "--host=0.0.0.0") as link:
        url, token = link.split("/?access_token=")
        assert fetch(f"{url}/v1/status").status == 401
        with scrimmage.connect(link) as by_link, scrimmage.connect(data=tmp_path) as by_folder:
            assert by_link.jobs() == by_folder.jobs() == []
            assert token not in by_link.url
    with Cluster() as cluster:
        serve = ["serve", "gateway", "--host=0.0.0.0", f"--redis={cluster.store_url}"]
        with started(tmp_path, *serve) as link:
            assert link.endswith(f"={token}")
            assert fetch(link.replace("/?", "/v1/runs?")).status == 200
    assert not [log for log in tmp_path.glob("logs/*") if token in log.read_text()]


def test_a_kept_token_is_private_and_never_empty(tmp_path):
    assert kept_token(tmp_path) == kept_token(tmp_path)
    (file,) = tmp_path.iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_text("\n")
    with pytest.raises(scrimmage.ScrimmageError, match="is empty"):
        kept_token(tmp_path)


@pytest.mark.parametrize("found", ["nothing", "an open store", "other files too"])
def test_a_data_folder_is_private(found):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        Path(parent).chmod(0o755)
        data = Path(parent, "data")
        if found != "nothing":
            (data / "store").mkdir(parents=True)
            assert run_as(OTHER_USER, "ls", data / "store").returncode == 0
        if found == "other files too":
            (data / "paper.tex").touch()
        data_folder(data)
        for name in ("store", "archive", "logs"):
            (data / name).mkdir(exist_ok=True)
            assert "denied" in run_as(OTHER_USER, "env", "LC_ALL=C", "ls", data / name).stderr
        assert (run_as(OTHER_USER, "ls", data).returncode == 0) == (found == "other files too")
