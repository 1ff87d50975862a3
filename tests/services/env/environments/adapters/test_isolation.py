import asyncio
import gc
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from scrimmage.services.env import hosting
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import EnvironmentLost
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import Settings
from tests.conftest import ROOT
from tests.services.env.environments.adapters.playing import FAILING, choose, play
from tests.services.env.environments.adapters.stepping import Started, Stepper


@pytest.fixture
def short_deadline(monkeypatch):
    monkeypatch.setattr(hosting, "settings", lambda: Settings(step_seconds=1.5))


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
    async def main():
        plain = choose("three-steps")
        crashing = await Started.open(catalog, choose("three-steps", fault="exit"), 13, shared=True)
        await crashing.step()
        neighbour = await Started.open(catalog, plain, shared=True)
        run = await Started.open(catalog, plain)
        assert crashing.info["pid"] == neighbour.info["pid"] != run.info["pid"]
        own, other = await asyncio.gather(crashing.step(), neighbour.step(), return_exceptions=True)
        assert re.search("seed 13, step 1: .*status 7", own.message)
        assert isinstance(other, EnvironmentLost)
        recovered = await Started.open(catalog, plain, shared=True)
        assert await run.step() == await recovered.step() == [1, 0]
        os.kill(recovered.info["pid"], signal.SIGKILL)
        wait_until_gone([recovered.info["pid"]])
        with pytest.raises(EnvironmentLost, match="SIGKILL"):
            await recovered.step()
        for env in (crashing, neighbour, run, recovered):
            await env.close()

    asyncio.run(main())


def test_a_hang_blocks_no_sender_and_is_not_laid_to_a_neighbour(catalog, short_deadline):
    async def main():
        hanging = await Started.open(catalog, choose("three-steps", fault="hang"), 13, shared=True)
        neighbour = await Started.open(catalog, choose("three-steps"), shared=True)
        await hanging.step()
        hang = asyncio.ensure_future(hanging.step())
        await asyncio.sleep(0.1)
        large = asyncio.ensure_future(neighbour.step(bytes(2**23)))
        await asyncio.sleep(0)
        assert neighbour.info["pid"] in psutil.pids()
        with pytest.raises(ScrimmageError, match="seed 13, step 1: it did not answer"):
            await hang
        with pytest.raises(EnvironmentLost):
            await large
        for env in (hanging, neighbour):
            await env.close()

    asyncio.run(main())


def test_foreign_code_may_run_an_event_loop_of_its_own(catalog):
    async def main():
        env = await Started.open(catalog, choose("three-steps"))
        assert await env.call(Stepper.run_own_event_loop) == "ran"
        await env.close()

    asyncio.run(main())


@pytest.mark.slow
def test_closing_ends_a_hang(catalog):
    async def main():
        env = await Started.open(catalog, choose("three-steps", fault="hang"), 13)
        await env.step()
        step = asyncio.ensure_future(env.step())
        await asyncio.sleep(0.2)
        await env.close()
        with pytest.raises(ScrimmageError) as error:
            await step
        assert "did not answer" not in error.value.message
        return env.info["pid"]

    wait_until_gone([asyncio.run(main())])


def test_sessions_share_a_child_without_mixing_their_episodes(catalog):
    async def lengths(first_seed):
        env = await Started.open(catalog, choose("countdown", longest=9), shared=True)
        for seed in range(first_seed, first_seed + 20):
            await env.call(Stepper.reset, seed)
            ended = [(await env.step(0))[1] != 0 for _ in range(1 + seed % 9)]
            assert ended == [False] * (seed % 9) + [True]
        await env.close()

    async def main():
        await asyncio.gather(*map(lengths, range(6)))

    asyncio.run(main())


def test_a_child_is_light_quiet_reused_and_leaves_nothing_at_close(capfd):
    async def main(catalog):
        env = await Started.open(catalog, choose("modules"))
        assert env.info == {"heavy": []}
        await env.close()
        return (await Started.open(catalog, choose("spawner"))).info["pids"]

    descriptors = psutil.Process().num_fds()
    catalog = Catalog([FAILING])
    pids = asyncio.run(main(catalog))
    first, second = (play(catalog, "three-steps", [1])[0].info["pid"] for _ in range(2))
    assert first == second
    catalog.close()
    wait_until_gone([*pids, first])
    assert capfd.readouterr() == ("", "")
    del catalog
    gc.collect()
    assert psutil.Process().num_fds() <= descriptors


WORKER = """
import asyncio, sys
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.shared.contracts.environments.specs import EnvChoice
from tests.services.env.environments.adapters.stepping import Started
async def main():
    choice = EnvChoice(id="spawner", args={"fault": "hang"})
    env = await Started.open(Catalog([sys.argv[1]]), choice, 13)
    await env.step()
    print(*env.info["pids"], flush=True)
    await env.step()
asyncio.run(main())
"""


def test_nothing_outlives_a_killed_worker_even_in_a_hang():
    with subprocess.Popen(
        [sys.executable, "-c", WORKER, FAILING], stdout=subprocess.PIPE, cwd=ROOT
    ) as worker:
        pids = list(map(int, worker.stdout.readline().split()))
        family = [child.pid for child in psutil.Process(worker.pid).children(recursive=True)]
        time.sleep(0.1)
        worker.kill()
    assert len(pids) == 3
    wait_until_gone(pids + family)


def test_a_thousand_idle_environments_cost_under_200_megabytes():
    def used():
        return sum(p.memory_info().rss for p in [me, *set(me.children(recursive=True)) - others])

    async def main(catalog):
        choice = choose("CartPole-v1")
        envs = [await Started.open(catalog, choice, seed, shared=True) for seed in range(1000)]
        assert used() - before < 200 * 2**20
        assert await envs[0].step(0) == [1, 0]
        for env in envs:
            await env.close()

    async def compile_kernels(catalog):
        """A child that finds no cached kernels compiles them, which takes memory of its own."""
        env = await Started.open(catalog, choose("CartPole-v1"), 0, shared=True)
        await env.step(0)
        await env.close()

    with closing(Catalog()) as catalog:
        asyncio.run(compile_kernels(catalog))
    me = psutil.Process()
    others = set(me.children(recursive=True))
    before = used()
    with closing(Catalog()) as catalog:
        asyncio.run(main(catalog))
