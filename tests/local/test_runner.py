"""The local runner: the services' documents and rows, in the caller's process."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from types import SimpleNamespace

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import scrimmage
from scrimmage.checkpoints import prepare
from scrimmage.local import players
from scrimmage.local.inputs import Inputs
from scrimmage.local.runner import run_job
from scrimmage.shared import rng
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.ratings import DuelRequest, RankingRequest
from scrimmage.shared.contracts.requests.runs import RunRequest
from tests.cluster import Cluster, until
from tests.conftest import ROOT

CARTPOLE = ROOT / "examples/cartpole_ppo.zip"
EARLY, LATE = (ROOT / f"examples/ladder/snapshot_{step}_steps.zip" for step in (1310720, 9002496))
REQUESTS = {"run": RunRequest, "rank": RankingRequest, "duel": DuelRequest}
JOBS = [
    ("run", "CartPole-v1", [CARTPOLE], {"episodes": 20, "actions": "sample", "max_steps": 80}),
    ("run", "connect4", [LATE, EARLY], {"episodes": 600}),
    ("rank", "connect4", [LATE, EARLY, "random"], {"max_games": 600}),
    ("rank", "CartPole-v1", [CARTPOLE, "random"], {"episodes": 16, "max_steps": 80, "fresh": True}),
    ("duel", "connect4", [LATE, EARLY], {"max_games": 600}),
]
IN_PROCESS = SimpleNamespace(
    run=lambda env, policies, **options: scrimmage.evaluate(env, *policies, **options),
    rank=scrimmage.rank,
    duel=scrimmage.duel,
)
VARYING_FIELDS = {"id", "created", "seconds", "inference"}


def local(kind, env, policies, options):
    inputs = Inputs()
    named = []
    for policy in policies:
        if isinstance(policy, str):
            named.append(policy)
        else:
            info = inputs.add_checkpoint(prepare(policy))
            named.append({"policy": info.id, "name": str(policy), "step": info.step})
    return run_job(REQUESTS[kind](env=env, policies=named, seed=11, **options), inputs)


def served(client, kind, env, policies, options):
    arguments = policies if kind == "duel" else [policies]
    return getattr(client, kind)(env, *arguments, seed=11, **options)


def lasting(document):
    return {name: value for name, value in document.items() if name not in VARYING_FIELDS}


@pytest.mark.parametrize("job", JOBS, ids=[f"{kind}-{env}" for kind, env, *_ in JOBS])
def test_the_document_and_the_rows_are_those_of_the_services(client, job):
    result = served(client, *job)
    played = local(*job)
    assert played.rows() == list(client.episodes(result))
    assert lasting(played.document) == lasting(result)
    assert played.document.keys() == result.keys()


@pytest.mark.slow
def test_evaluate_auto_and_bus_give_the_same_rows(client):
    with Cluster() as cluster:
        cluster.start("gateway grader")
        cluster.start("env policy", arguments=["--inference=bus"])
        for job in JOBS:
            rows = {"process": list(served(IN_PROCESS, *job).rows)}
            for each in (client, cluster.connect()):
                result = served(each, *job)
                rows[result.inference] = list(each.episodes(result))
            assert rows["process"] == rows["local"] == rows["bus"]


def with_bot(agent, **options):
    inputs = Inputs()
    env_id = inputs.add_environment("own", lambda: gymnasium.make("CartPole-v1"))
    return run_job(
        RunRequest(env=env_id, policies=[inputs.add_bot("own", agent)], **options), inputs
    )


def lean(observation, mask, generator):
    return int(observation[2] > 0)


def test_users_code_stays_on_the_calling_thread_inside_a_running_event_loop():
    threads = set()

    def agent(*arguments):
        threads.add(threading.get_ident())
        return lean(*arguments)

    async def waiting_agent(*arguments):
        await asyncio.sleep(0)
        return lean(*arguments)

    async def cell():
        return [with_bot(each, episodes=5).rows() for each in (agent, waiting_agent)]

    assert asyncio.run(cell()) == [with_bot(lean, episodes=5).rows()] * 2
    assert threads == {threading.get_ident()}


def test_an_id_that_the_callers_script_registered_plays(monkeypatch):
    own = type("Own", (CartPoleEnv,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    spec = gymnasium.envs.registration.EnvSpec("Own-v0", own, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    played = run_job(RunRequest(env=spec.id, policies=["random"], episodes=3), Inputs())
    assert [row["length"] for row in played.rows()] == [5, 5, 5]


def test_an_exception_arrives_as_itself_with_the_episodes_seed():
    def broken(*_):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine") as raised:
        with_bot(broken, episodes=1, seed=4)
    assert traceback.extract_tb(raised.tb)[-1].name == "broken"
    assert f"seed {rng.env_seeds(4, np.arange(1))[0]}" in raised.value.__notes__[0]


def test_progress_counts_up_to_the_total():
    reports = []
    request = RunRequest(env="FrozenLake-v1", policies=["random"], episodes=300)
    run_job(request, Inputs(), count=lambda done, total: reports.append((done, total)))
    assert reports == sorted(reports)
    assert reports[0][0] < 300 and reports[-1] == (300, 300)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (RunRequest(env="tictactoe", policies=["league:main", "random"]), "needs the services"),
        (RunRequest(env="tictactoe", policies=["llm:chat", "random"]), "needs the services"),
        (RunRequest(env="tictactoe", policies=["randm", "random"]), "Did you mean 'random'"),
        (RunRequest(env="CartPole", policies=["random"]), "Did you mean .*CartPole-v1"),
    ],
)
def test_what_cannot_be_played_here_is_refused(request_, message):
    with pytest.raises(ScrimmageError, match=message):
        run_job(request_, Inputs())


SCRIPT = """
import os, pathlib, sys, time
import gymnasium
from scrimmage.local import players
from scrimmage.local.inputs import Inputs
from scrimmage.local.runner import run_job
from scrimmage.shared.contracts.requests.runs import RunRequest

print("The script began.", flush=True)
players.cores = lambda: 2
caller = os.getpid()
marker = pathlib.Path(sys.argv[1])

class Printing(gymnasium.Wrapper):
    def reset(self, **options):
        if os.getpid() != caller:
            print("A wrapper may print.")
        return super().reset(**options)

class Agent:
    def act(self, observation, mask, rng):
        if os.getpid() != caller:
            with marker.open("a") as file:
                file.write(".")
        elif is_slow and (not marker.exists() or marker.stat().st_size < 2000):
            time.sleep(0.005)
        return int(observation[2] > 0)

def rows(in_process):
    inputs = Inputs()
    inputs.in_process = in_process
    env = inputs.add_environment("own", lambda: Printing(gymnasium.make("CartPole-v1")))
    bot = inputs.add_bot("own", Agent)
    request = RunRequest(env=env, policies=[bot], episodes=int(sys.argv[2]))
    return run_job(request, inputs).rows()

is_slow = True
spread = rows(False)
is_slow = False
assert spread == rows(True)
"""


def start_script(folder, episodes):
    (folder / "script.py").write_text(SCRIPT)
    command = [sys.executable, folder / "script.py", folder / "moves", str(episodes)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def moves_elsewhere(folder):
    return (folder / "moves").stat().st_size if (folder / "moves").exists() else 0


@pytest.mark.slow
def test_a_long_job_of_an_unguarded_script_is_shared_and_has_the_same_rows(tmp_path):
    with start_script(tmp_path, 600) as script:
        output, errors = script.communicate(timeout=180)
    assert script.returncode == 0, errors
    assert (output + errors).count("The script began.") == 1
    assert moves_elsewhere(tmp_path) >= 2000


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_job(tmp_path, signal_number):
    with start_script(tmp_path, 1_000_000) as script:
        try:
            until(lambda: moves_elsewhere(tmp_path) > 500, 120)
            children = psutil.Process(script.pid).children()
            assert len(children) == 1
            script.send_signal(signal_number)
            script.communicate(timeout=20)  # The child holds the pipe of the standard error too.
        finally:
            script.kill()
    assert script.returncode == -signal_number


@pytest.mark.slow
def test_a_process_whose_episodes_differ_plays_none(monkeypatch, tmp_path):
    monkeypatch.setattr(players, "cores", lambda: 2)
    # A new process imports the class afresh, and so lacks this change.
    step = CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda self, action: step(self, 0))
    caller = os.getpid()
    warned = tmp_path / "warned"
    warn = lambda text, **_: warned.write_text(text)  # noqa: E731
    monkeypatch.setattr(players, "warnings", SimpleNamespace(warn=warn))

    def agent(observation, mask, generator):
        if os.getpid() == caller and not warned.exists():
            time.sleep(0.005)
        return int(observation[2] > 0)

    rows = with_bot(agent, episodes=2000).rows()
    assert "episodes differ" in warned.read_text()
    assert max(row["length"] for row in rows) < 13


@pytest.mark.slow
def test_a_ranking_of_networks_has_the_same_rows_when_it_is_shared(monkeypatch):
    job = ("rank", "connect4", [LATE, EARLY, "scripted"], {"max_games": 30_000, "precision": 1})
    monkeypatch.setattr(players, "cores", lambda: 1)
    alone = local(*job)

    monkeypatch.setattr(players, "cores", lambda: 2)
    monkeypatch.setattr(players, "LONG_SECONDS", 0)
    played_elsewhere = []
    receive = players.Players._receive

    def receive_once_ready(self, seconds):
        is_starting = self._processes and len(self) == 1
        played = receive(self, 120 if is_starting else seconds)
        played_elsewhere.extend(played)
        return played

    monkeypatch.setattr(players.Players, "_receive", receive_once_ready)
    shared = local(*job)
    assert played_elsewhere
    assert shared.rows() == alone.rows()
    assert lasting(shared.document) == lasting(alone.document)
