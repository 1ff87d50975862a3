import gc
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import EnvironmentLost, SlotError
from scrimmage.services.env.environments.isolation import proxy
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import Settings
from tests.services.env.environments.adapters.playing import FAILING, choose, play

ONE = np.zeros(1, np.int64)
ACTIONS = np.full((1, 1, 1), 5)


@pytest.fixture
def short_deadline(monkeypatch):
    monkeypatch.setattr(proxy, "settings", lambda: Settings(step_seconds=1.5))


def started(catalog, choice, seed=1, shared=False):
    env = catalog.make(choice, 1, shared=shared)
    env.reset(ONE, np.array([seed], np.uint32))
    return env


def wait_until_gone(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(runs, pids)):
        assert time.monotonic() < deadline, "a process was left behind"
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", r"RuntimeError: the reactor melted \(failing.py, line"),
        ("nan", "observation holds NaN"),
        ("nan reward", "reward is not finite"),
        ("diverged", r"reward is too large to grade: \[-1e\+200\]"),
        ("nan end", "true or false: nan"),
        ("two ends", "true or false: array"),
        ("no reward", "wrong reward: expected numbers, got None"),
        ("shape", r"wrong observation: expected shape \(2,\), got \(1,\)"),
        ("short step", "must return 5 values"),
        ("no action", "no legal action"),
        ("long mask", "wrong action mask: expected 2 flags"),
        ("exit", "exited with status 7.*out of coolant"),
        ("segfault", "killed by SIGSEGV.*fail"),
        ("hang", "did not answer within 1.5 s.*waiting for a licence"),
    ],
)
def test_a_fault_is_laid_to_its_episode(catalog, request, fault, cause):
    if fault == "hang":
        request.getfixturevalue("short_deadline")
    with pytest.raises(ScrimmageError, match=f"(?s)seed 13, .*{cause}"):
        play(catalog, choose("three-steps", fault=fault), range(11, 16), slots=5)


def test_an_error_holds_nothing_that_an_earlier_run_wrote(catalog):
    play(catalog, choose("three-steps", fault="grumble"), [13])
    with pytest.raises(ScrimmageError, match=r"seed 4, .*wrong observation") as error:
        play(catalog, choose("three-steps", fault="empty reset"), [4])
    assert "coffee" not in error.value.message


@pytest.mark.slow
def test_the_deadline_is_for_one_slot_and_not_the_batch(catalog, short_deadline):
    (episode, *_) = play(
        catalog, choose("three-steps", pause=0.1), range(25), slots=25, max_steps=1
    )
    assert episode.returns == [1]


def test_a_crash_loses_its_neighbours_and_spares_a_run(catalog):
    crashing = started(catalog, choose("three-steps", fault="exit"), 13, shared=True)
    neighbour = started(catalog, choose("three-steps"), shared=True)
    run = started(catalog, choose("three-steps"))
    assert crashing.info(0)["pid"] == neighbour.info(0)["pid"] != run.info(0)["pid"]
    crashing.step(ONE, ACTIONS)
    with pytest.raises(SlotError, match="status 7"):
        crashing.step(ONE, ACTIONS)
    with pytest.raises(EnvironmentLost):
        neighbour.step(ONE, ACTIONS)
    recovered = started(catalog, choose("three-steps"), shared=True)
    for env in (run, recovered):
        env.step(ONE, ACTIONS)
        assert env.frame.reward[0, 0] == 1
    os.kill(pid := recovered.info(0)["pid"], signal.SIGKILL)
    wait_until_gone([pid])
    with pytest.raises(EnvironmentLost, match="SIGKILL"):
        recovered.step(ONE, ACTIONS)
    for env in (crashing, neighbour, run, recovered):
        env.close()


@pytest.mark.slow
def test_closing_ends_a_hang(catalog):
    env = started(catalog, choose("three-steps", fault="hang"), 13)
    env.step(ONE, ACTIONS)
    pid = env.info(0)["pid"]
    with ThreadPoolExecutor(1) as thread:
        step = thread.submit(env.step, ONE, ACTIONS)
        time.sleep(0.2)
        env.close()
        assert "did not answer" not in str(step.exception())
    wait_until_gone([pid])


def test_threads_share_a_child_without_mixing_their_episodes(catalog):
    def lengths(first_seed):
        with closing(catalog.make(choose("countdown", longest=9), 1, shared=True)) as env:
            for seed in range(first_seed, first_seed + 20):
                env.reset(ONE, np.array([seed], np.uint32))
                for _ in range(1 + seed % 9):
                    assert env.frame.status[0] == 0
                    env.step(ONE, ACTIONS * 0)
                assert env.frame.status[0] != 0

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lengths, range(6)))


def test_a_child_is_light_quiet_reused_and_leaves_nothing_at_close(capfd):
    descriptors = psutil.Process().num_fds()
    catalog = Catalog([FAILING])
    with closing(started(catalog, choose("modules"))) as env:
        assert env.info(0) == {"heavy": []}
    pids = started(catalog, choose("spawner")).info(0)["pids"]
    first, second = (play(catalog, "three-steps", [1])[0].info["pid"] for _ in range(2))
    assert first == second
    catalog.close()
    wait_until_gone([*pids, first])
    assert capfd.readouterr() == ("", "")
    del catalog, env
    gc.collect()
    assert psutil.Process().num_fds() <= descriptors


WORKER = """
import sys, numpy as np
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.shared.contracts.environments.specs import EnvChoice
env = Catalog([sys.argv[1]]).make(EnvChoice(id="spawner", args={"fault": "hang"}), 1)
slots, actions = np.zeros(1, int), np.full((1, 1, 1), 5)
env.reset(slots, np.array([13], np.uint32))
pids = env.info(0)["pids"]
env.step(slots, actions)
print(*pids, flush=True)
env.step(slots, actions)
"""


def test_nothing_outlives_a_killed_worker_even_in_a_hang():
    with subprocess.Popen(
        [sys.executable, "-c", WORKER, FAILING], stdout=subprocess.PIPE
    ) as worker:
        pids = list(map(int, worker.stdout.readline().split()))
        family = [child.pid for child in psutil.Process(worker.pid).children(recursive=True)]
        time.sleep(0.1)
        worker.kill()
    assert len(pids) == 3
    wait_until_gone(pids + family)


def test_a_thousand_idle_sessions_cost_under_200_megabytes():
    def used():
        return sum(p.memory_info().rss for p in [me, *set(me.children(recursive=True)) - others])

    me = psutil.Process()
    others = set(me.children(recursive=True))
    before = used()
    with closing(Catalog()) as catalog:
        sessions = [started(catalog, choose("CartPole-v1"), seed, True) for seed in range(1000)]
        assert used() - before < 200 * 2**20
        assert len({session.frame.observation.tobytes() for session in sessions}) == 1000
