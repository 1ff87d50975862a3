"""One real stack that most tests share, and ways to talk to it."""

import json
import os
import signal
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

import scrimmage
from scrimmage.cli import make_app

ROOT = Path(__file__).parent.parent

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "agg")
for _name in ("SCRIMMAGE_URL", "SCRIMMAGE_REDIS", "SCRIMMAGE_BUS", "SCRIMMAGE_TOKEN"):
    os.environ.pop(_name, None)
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def required(program, cure):
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(cure)
    return program


class Reply(NamedTuple):
    status: int
    headers: Any
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def fetch(url, method="GET", body=None, headers=None):
    """One plain HTTP request. A body that is not bytes is sent as JSON."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=120
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Reply(response.status, response.headers, response.read().decode(errors="replace"))


@pytest.fixture(scope="session")
def stack_data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def client(stack_data):
    """The shared stack, with the example plug-ins and those in `tests/plugins`."""
    plugins = sorted([*ROOT.glob("examples/plugins/*.py"), *ROOT.glob("tests/plugins/*.py")])
    with scrimmage.connect(data=stack_data, plugins=plugins, workers=1) as connected:
        yield connected


@pytest.fixture(scope="session")
def http(client):
    """`http("POST", "/v1/runs", body)` on the shared stack."""
    return lambda method, path, body=None, headers=None: fetch(
        client.url + path, method, body, headers
    )


@pytest.fixture(scope="session")
def cli(client):
    """`cli("run", ...)` on the shared stack, in this process: `exit_code`, `stdout`, `stderr`."""
    runner = CliRunner(env={"SCRIMMAGE_URL": client.url})
    app = make_app()
    return lambda *arguments: runner.invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def gate():
    """A folder for the environment `gated`, which takes its name: a request cannot give a path."""
    with tempfile.TemporaryDirectory(prefix="gate") as folder:
        yield Path(folder)
