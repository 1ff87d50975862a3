"""Each limit, set low: what is within it works, and what is past it is refused with the reason."""

import io
import json
import socket
import zipfile
from contextlib import ExitStack

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from scrimmage import ScrimmageError
from scrimmage.shared.networks.description import write_mlp
from scrimmage.shared.runtime.settings import MB, Settings
from scrimmage.shared.store import keys
from tests.cluster import Cluster, until
from tests.conftest import ROOT, fetch

LIMITS = {
    "max_body_bytes": MB,
    "max_upload_bytes": 3 * MB,
    "max_unpacked_bytes": 4 * MB,
    "max_network_bytes": MB,
    "max_nesting": 8,
    "max_episodes": 10**7,
    "max_simulations": 50,
    "max_queued_jobs": 2,
    "max_subscribers": 2,
    "max_sessions": 2,
}
GAME = ("tictactoe", ["random", "random"])
RUN = {"env": GAME[0], "policies": GAME[1]}
SLOW = {"env": "tictactoe", "policies": ["mcts:50", "mcts:50"], "episodes": 10**7, "wait": False}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(**LIMITS) as started:
        started.url = started.start("gateway grader", "env policy")[0].url
        yield started


@pytest.fixture
def client(cluster):
    client = cluster.connect()
    yield client
    for run in client.jobs():
        client.delete(run)


def refused(reply, status, words):
    assert reply.status == status, reply.text
    assert words in reply.json["error"]["message"]


def send(cluster, head):
    """A connection on which a request's head has been sent, and nothing read."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", int(cluster.url.rpartition(":")[2])))
    connection.settimeout(60)
    connection.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode())
    return connection


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs" / "operations.md").read_text()
    assert not [name for name in Settings.model_fields if f"`{name.upper()}`" not in manual]


@pytest.mark.parametrize("path", ["/v1/runs", "/v1/policies"])
def test_an_announced_size_is_refused_before_any_of_it_is_sent(cluster, path):
    with send(cluster, f"POST {path} HTTP/1.1\r\nContent-Length: {10**12}") as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("path, megabytes", [("/v1/runs", 1), ("/v1/policies", 3)])
def test_a_size_that_is_not_announced_is_refused_too(cluster, path, megabytes):
    with send(cluster, f"POST {path} HTTP/1.1\r\nTransfer-Encoding: chunked") as connection:
        connection.sendall(b"%x\r\n%s\r\n0\r\n\r\n" % (4 * MB, b" " * 4 * MB))
        until(lambda: f"limit of {megabytes} MB".encode() in connection.recv(4096), 30)


def test_unpacked_and_network_size(cluster):
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", "{}")
        archive.writestr("policy.pth", bytes(5 * MB))
    url = f"{cluster.url}/v1/policies"
    refused(fetch(url, "POST", bomb.getvalue()), 413, "limit of 4.0 MB")
    narrow, wide = (write_mlp([(np.ones((n, 1024)), np.ones(n))]) for n in (200, 300))
    assert fetch(url, "POST", narrow).status == 201
    refused(fetch(url, "POST", wide), 413, "limit of 1.0 MB")


def test_nesting_episodes_and_simulations(cluster, client):
    def post(**fields):
        return fetch(f"{cluster.url}/v1/runs", "POST", RUN | fields)

    refused(post(env_args=json.loads('{"a":' * 8 + "1" + "}" * 8)), 400, "more than 8 deep")
    refused(post(episodes=10**7 + 1), 422, "at most 10,000,000")
    refused(post(policies=["mcts:51", "random"]), 422, "from 1 to 50")
    assert post(policies=["mcts:50", "random"], episodes=10**7).status == 202


def test_queued_runs(client):
    first, _ = client.run(**SLOW), client.run(**SLOW)
    with pytest.raises(ScrimmageError, match="2 runs are unfinished") as error:
        client.run(*GAME)
    assert error.value.status == 429
    client.cancel(first)
    assert client.run(*GAME).status == "done"


def test_sessions(cluster):
    url = f"{cluster.url}/v1/sessions"
    opened = [fetch(url, "POST", {"env": "tictactoe"}).json["id"] for _ in range(2)]
    refused(fetch(url, "POST", {"env": "tictactoe"}), 429, "2")
    fetch(f"{url}/{opened.pop()}", "DELETE")
    opened.append(fetch(url, "POST", {"env": "tictactoe"}).json["id"])
    for session in opened:
        assert fetch(f"{url}/{session}", "DELETE").status == 200


def test_subscribers_are_limited_and_stalled_ones_slow_nobody(cluster, client):
    run = client.run(*GAME, episodes=150_000, wait=False)  # Far more than the sockets hold.
    with ExitStack() as stalled:
        stalled.enter_context(client.session("tictactoe")).reset()  # A socket is no subscriber.
        for _ in range(2):
            connection = stalled.enter_context(
                send(cluster, f"GET /v1/runs/{run.id}/results HTTP/1.1")
            )
            assert connection.recv(12) == b"HTTP/1.1 200"
        until(lambda: client.get(run).status == "done")
        results = f"{cluster.url}/v1/runs/{run.id}/results?events=end"
        refused(fetch(results), 429, "2 subscribers")
        assert len(client.episodes(run, start=149_990)) == 10
    until(lambda: fetch(results).status == 200)


def test_a_full_store_is_named_and_deleting_frees_it(cluster, client):
    store, done, waiting = cluster.redis(), client.run(*GAME), client.run(**SLOW)
    store.config_set("maxmemory", 1)
    try:
        with pytest.raises(ScrimmageError, match="out of memory"):
            client.run(*GAME)
        until(lambda: "out of memory" in (client.get(waiting).waiting_for or ""))
        assert len(client.episodes(done)) == 100
        client.delete(done)
        assert not store.keys(f"*{done.id}*")
    finally:
        store.config_set("maxmemory", 0)


@pytest.mark.slow
def test_a_run_with_a_retention_time_leaves_nothing(cluster, client):
    store = cluster.redis()
    kept, fleeting = client.run(*GAME), client.run(*GAME, keep_seconds=1)
    until(lambda: store.zrange(keys.JOBS, 0, -1) == [kept.id.encode()])
    assert not store.keys(f"*{fleeting.id}*")
    with pytest.raises(ScrimmageError, match="expired"):
        client.get(fleeting)


def test_log_lines_are_json_and_carry_the_run(cluster, client):
    run = client.run(*GAME)
    lines = [json.loads(line) for line in cluster.workers[0].log.read_text().splitlines()]
    assert all({"time", "level", "worker", "message"} <= line.keys() for line in lines)
    assert any(line.get("run") == run.id for line in lines)


def metric(cluster, name, **labels):
    """The sum of the samples that have these labels, as Prometheus's own parser reads them."""
    families = text_string_to_metric_families(fetch(f"{cluster.url}/metrics").text)
    samples = [s for family in families for s in family.samples if s.name == f"scrimmage_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_metrics_count_work_and_show_what_waits(cluster, client):
    assert metric(cluster, "workers", role="env") == 1
    assert metric(cluster, "queue_lag_seconds") == metric(cluster, "queue_length") == 0
    run = client.run(**SLOW)
    until(lambda: metric(cluster, "queue_lag_seconds", queue="shards") > 0.5)
    shards = {
        name: metric(cluster, f"queue_{name}", queue="shards") for name in ("waiting", "length")
    }
    # The window holds 64 full shards, and a job's first shards are smaller.
    assert 0 < shards["waiting"] <= shards["length"] <= 128
    assert metric(cluster, "queue_length", queue="runs") == 1
    assert metric(cluster, "queue_waiting", queue="runs") == 0
    until(lambda: metric(cluster, "stage_seconds_total", role="env", stage="step") > 0)
    until(lambda: metric(cluster, "env_steps_total") >= client.get(run).steps > 0)


def test_a_lowered_limit_leaves_stored_jobs_readable(cluster, client):
    jobs = [
        client.run(*GAME, episodes=100),
        client.rank("tictactoe", ["random", "mcts:20"], max_games=100),
    ]
    (strict,) = cluster.start("gateway", max_episodes=10, max_simulations=5)
    lowered = cluster.connect(strict)
    for job in jobs:
        assert lowered.get(job) == job and lowered.episodes(job) == client.episodes(job)
        assert lowered.replay(job, 0) == client.replay(job, 0)
    assert {job.id for job in jobs} <= {listed.id for listed in lowered.jobs()}
    with pytest.raises(ScrimmageError, match="at most 10 episodes"):
        lowered.run(*GAME, episodes=100)
    cluster.kill(strict)
