"""Redis behind a password and TLS."""

import asyncio
import shutil
import socket
import subprocess
from urllib.parse import quote

import pytest

from scrimmage.launcher.processes import Subprocess, stop
from scrimmage.launcher.redis_servers import find_server
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.redis_client import RedisClient
from tests.chaos.workloads import CARTPOLE
from tests.cluster import Cluster, until
from tests.conftest import fetch, required

PASSWORD = "hunter2/@#?hunter2"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A function from a password to the URL of a server that speaks only TLS."""
    required(shutil.which("openssl"), "Install openssl.")
    folder = tmp_path_factory.mktemp("tls")
    key, certificate, log = folder / "key.pem", folder / "certificate.pem", folder / "log"
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--port 0 --bind 127.0.0.1 --tls-port {port} --tls-auth-clients no".split()
    options += ["--tls-cert-file", certificate, "--tls-key-file", key, "--dir", folder]
    server = Subprocess("tls", [find_server(), *options, "--requirepass", PASSWORD], log, bool)
    server.start()
    until(lambda: "Ready to accept" in log.read_text() or server.exit_status is not None)
    if server.exit_status is not None:
        pytest.skip(f"This Redis has no TLS: {server.log_tail()}")
    address = f"127.0.0.1:{port}?ssl_ca_certs={certificate}"
    yield lambda password: f"rediss://:{quote(password, safe='')}@{address}"
    stop([server])


def refusal(url):
    async def check():
        await RedisClient(url).check()

    with pytest.raises(ScrimmageError) as error:
        asyncio.run(check())
    assert "hunter" not in repr(error.value)
    return error.value.message


def test_a_wrong_password_or_certificate_is_named_and_no_password_shown(locked):
    assert "invalid username-password" in refusal(locked("hunter3"))
    assert "certificate verify failed" in refusal(locked(PASSWORD).partition("?ssl")[0])


@pytest.mark.parametrize(
    "url",
    [
        f"redis://:{PASSWORD}@127.0.0.1",
        "redis://127.0.0.1:1/hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1?colour=red",
        "hunter2@127.0.0.1",
    ],
)
def test_a_malformed_url_is_not_echoed(url):
    assert "percent-encoded" in refusal(url)


@pytest.mark.slow
def test_a_run_over_tls_shows_the_password_nowhere(locked):
    with Cluster(redis=locked(PASSWORD), bus=locked(PASSWORD)) as cluster:
        (worker,) = cluster.start("gateway env policy grader")
        assert cluster.connect().run("cartpole", CARTPOLE, episodes=8).status == "done"
        shown = [fetch(worker.url + path).text for path in ("/v1/status", "/metrics")]
        shown.append(worker.log.read_text())
        assert "rediss://127.0.0.1" in shown[0] and "rediss://127.0.0.1" in shown[2]
        assert "hunter" not in "".join(shown)
