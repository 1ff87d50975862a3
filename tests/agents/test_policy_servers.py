"""The example plug-ins against vla-eval's real server, and against openpi-client's real codec."""

import os
import runpy
import socket
from unittest.mock import patch

import numpy as np
import pytest

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.services.env.environments.plugins import registry
from scrimmage.services.env.runs import served_episodes
from tests.agents.served import CURE, EXAMPLES, PLUGINS, policy_servers
from tests.cluster import Cluster, until
from tests.conftest import required

pytestmark = pytest.mark.slow
plan = runpy.run_path(str(EXAMPLES / "squares_server.py"))["plan"]


@pytest.fixture(scope="module")
def allowance(tmp_path_factory):
    return tmp_path_factory.mktemp("servers") / "allowance"


@pytest.fixture(scope="module")
def addresses(allowance):
    python = required(os.environ.get("SCRIMMAGE_POLICY_SERVERS_PYTHON"), CURE)
    with policy_servers(python, allowance) as variables, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        variables["POLICY_SERVER_DOWN"] = f"ws://127.0.0.1:{unused.getsockname()[1]}"
        with patch.dict(os.environ, variables):
            yield variables


@pytest.fixture(scope="module")
def plugins():
    """The examples, loaded into this process."""
    with patch.dict(registry.BOTS), patch.dict(registry.ENVIRONMENTS):
        for path in PLUGINS:
            registry.install(str(path))
        yield


@pytest.fixture(scope="module")
def cluster(addresses):
    with Cluster(served_episodes=8) as started:
        started.start("gateway", "grader")
        started.start("env", arguments=[f"--plugin={path}" for path in PLUGINS])
        yield started


@pytest.fixture(scope="module")
def service(cluster):
    return cluster.connect()


@pytest.fixture(scope="module")
def plain_loop(plugins):
    """The length and the return of an episode, with neither Scrimmage nor a server."""
    squares = registry.ENVIRONMENTS["squares"].factory

    def play(seed, chunk=5, still=0):
        env = squares()
        seen, _ = env.reset(seed=seed)
        actions = [np.zeros(2, np.float32)] * still
        for step in range(1, 21):
            actions = actions or list(plan(**seen, noise=0)[:chunk])
            seen, reward, done, _, _ = env.step(actions.pop(0))
            if done:
                return step, reward
        return 20, 0

    return play


def assert_as_in_a_plain_loop(rows, plain_loop, **options):
    found = [(row["length"], row["returns"][0]) for row in rows]
    assert found == [plain_loop(row["seed"], **options) for row in rows]
    assert len(set(found)) > 5


@pytest.mark.parametrize(
    ("agent", "chunk"),
    [
        ("bot:vla(server=vla)", 5),
        ("bot:vla(server=vla_whole)", 8),
        ("bot:openpi(server=openpi,replan=3)", 3),
    ],
)
def test_a_served_policy_plays_as_in_a_plain_loop_and_replays(service, plain_loop, agent, chunk):
    run = service.run("squares", agent, episodes=24, seed=1)
    assert_as_in_a_plain_loop(service.episodes(run), plain_loop, chunk=chunk)
    assert run.restarted_episodes == 0
    assert service.replay(run, "best").matches


@pytest.mark.parametrize("bot", ["vla", "openpi"])
def test_a_fault_that_passes_is_retried_and_never_scored(service, plain_loop, bot):
    run = service.run("squares", f"bot:{bot}(server={bot}_flaky)", episodes=24, seed=1, record=True)
    assert_as_in_a_plain_loop(service.episodes(run), plain_loop)
    assert run.restarted_episodes in (1, 2)  # Both faults may fall on one episode.
    assert any("started again" in warning for warning in run.warnings)
    assert len(service.trajectories(run)["step"]) == run.steps
    assert all(service.replay(run, episode).matches for episode in range(12))


@pytest.mark.parametrize(
    ("bot", "server", "cause"),
    [
        ("vla", "vla_broken", r"out of GPU memory.*tried 4 times"),
        ("openpi", "openpi_broken", r"out of GPU memory.*tried 4 times"),
        ("vla", "down", "There is no vla-eval server"),
        ("openpi", "down", "There is no openpi server"),
        ("vla", "openpi", "There is no vla-eval server"),
        ("openpi", "vla", "There is no openpi server"),
    ],
)
def test_a_server_that_cannot_play_fails_the_job(
    plugins, addresses, monkeypatch, bot, server, cause
):
    monkeypatch.setattr(served_episodes, "RETRY_SECONDS", (0, 0, 0))
    with pytest.raises((ScrimmageError, ConnectionError), match=f"(?s){cause}") as failure:
        scrimmage.evaluate("squares", f"bot:{bot}(server={server})", episodes=4)
    assert addresses[f"POLICY_SERVER_{server.upper()}"] in str(failure.value)


def test_evaluate_plays_as_the_services_do(plugins, addresses, plain_loop):
    run = scrimmage.evaluate("squares", "bot:vla(server=vla)", episodes=24, seed=1)
    assert_as_in_a_plain_loop(run.rows, plain_loop)


def test_killing_each_worker_changes_no_episode(cluster, service, allowance, plain_loop):
    allowance.write_text("0")
    run = service.run("squares", "bot:vla(server=vla_gated)", episodes=120, seed=2, wait=False)
    finished = []
    # An episode needs two to four predictions, so the server holds the run up before its end.
    for victim, predictions in zip(cluster.workers, (70, 150, 230), strict=True):
        allowance.write_text(str(predictions))
        until(lambda before=finished: service.get(run).episodes_done > len(before))
        rows = list(service.episodes(run))
        assert rows[: len(finished)] == finished
        finished = rows
        cluster.kill(victim)
        cluster.restart(victim)
        assert service.get(run).status == "running"
    allowance.write_text("100000")
    run = service.wait(run)
    rows = service.episodes(run)
    assert rows[: len(finished)] == finished
    assert_as_in_a_plain_loop(rows, plain_loop, still=5)
    assert 1 <= run.restarted_episodes <= 16
    interrupted = range(len(finished), len(finished) + 24)
    assert all(service.replay(run, episode).matches for episode in interrupted)
