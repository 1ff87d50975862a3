"""The order in which jobs get their turns."""

import asyncio
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest
import uvloop

from scrimmage.shared.runtime import scheduler as module
from scrimmage.shared.runtime.scheduler import Scheduler, Share, current_share, take_turn


async def job(share, work, turns, threaded=False):
    current_share.set(share)
    for _ in range(turns):
        await take_turn(work, threaded=threaded)
        await asyncio.sleep(0)


def test_jobs_get_equal_time_however_long_their_turns(monkeypatch):
    spent = Counter()
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=spent.total))

    def work(seconds):
        spent[seconds] += seconds

    async def main():
        scheduler = Scheduler()
        jobs = [job(Share(scheduler), lambda s=s: work(s), 200) for s in (0.001, 0.01)]
        await asyncio.wait(map(asyncio.create_task, jobs), return_when=asyncio.FIRST_COMPLETED)

    asyncio.run(main())
    assert spent[0.01] == pytest.approx(spent[0.001], abs=0.02)


def test_a_job_is_not_charged_for_what_others_do_between_their_turns():
    large_turns = []

    async def large(share):
        while True:
            time.sleep(0.015)
            await job(share, lambda: large_turns.append(time.sleep(0.03)), 1)

    async def main():
        scheduler = Scheduler()
        playing = [asyncio.create_task(large(Share(scheduler))) for _ in range(3)]
        await asyncio.sleep(0.2)
        before = len(large_turns)
        await job(Share(scheduler), lambda: None, 100)
        for task in playing:
            task.cancel()
        return len(large_turns) - before

    assert uvloop.run(main()) < 30


def test_a_small_job_takes_all_its_turns_before_a_large_one_takes_many():
    order = []

    async def main():
        scheduler = Scheduler()
        large = [job(Share(scheduler), lambda: order.append("L"), 100) for _ in "ab"]
        favoured = Share(scheduler)
        small = job(favoured, lambda: order.append("s"), 100)
        playing = asyncio.gather(*large)
        with scheduler.favouring(favoured):
            await small
        await playing

    asyncio.run(main())
    assert "".join(order).rindex("s") < 104 and len(order) == 300


def test_long_turns_go_one_at_a_time_and_hold_up_no_short_one(monkeypatch):
    monkeypatch.setattr(module, "LONG_SECONDS", 1000)
    release, began = threading.Event(), []

    def long():
        began.append(True)
        release.wait(60)

    async def main():
        scheduler = Scheduler()
        shares = [Share(scheduler) for _ in range(5)]
        for share in shares:
            share.thread_seconds = 1
        slow = [asyncio.create_task(job(share, long, 1, True)) for share in shares]
        await job(Share(scheduler), lambda: None, 20, threaded=True)
        assert len(began) == 1
        slow.pop().cancel()
        release.set()
        await asyncio.gather(*slow)
        assert len(began) == 4

    asyncio.run(main())


def test_a_new_jobs_turns_are_known_to_be_long_before_the_first_has_ended(monkeypatch):
    monkeypatch.setattr(module, "LONG_SECONDS", 1000)
    release, began = threading.Event(), []

    def long():
        began.append(True)
        release.wait(60)

    async def main():
        share = Share(Scheduler())
        turns = asyncio.gather(*(job(share, long, 1, True) for _ in range(5)))
        await asyncio.sleep(0.2)
        at_once = len(began)
        release.set()
        await turns
        assert at_once <= 1 and len(began) == 5

    asyncio.run(main())


def test_a_turn_that_never_ends_stops_no_other(monkeypatch):
    monkeypatch.setattr(module, "LONG_SECONDS", 0.01)
    both = threading.Barrier(2, timeout=60)

    async def main():
        scheduler = Scheduler()
        shares = [Share(scheduler), Share(scheduler)]
        for share in shares:
            share.thread_seconds = 1
        await asyncio.gather(*(job(share, both.wait, 1, True) for share in shares))

    asyncio.run(main())
    assert not both.broken


def test_a_live_step_goes_first_but_cannot_starve_a_job(monkeypatch):
    async def main():
        scheduler, done = Scheduler(), []
        monkeypatch.setattr(module, "LIVE_SECONDS", 1000)
        monkeypatch.setattr(module, "LIVE_WAIT_SECONDS", 1000)
        with scheduler.live_step():
            held = asyncio.create_task(job(Share(scheduler), lambda: done.append(1), 1))
            await asyncio.sleep(0.02)
            assert not done
        await held
        monkeypatch.setattr(module, "LIVE_WAIT_SECONDS", 0.001)
        with scheduler.live_step():
            await job(Share(scheduler), lambda: done.append(1), 3)
        assert len(done) == 4

    asyncio.run(main())


def test_small_jobs_that_never_end_pause_a_large_one_only_for_a_while(monkeypatch):
    monkeypatch.setattr(module, "FAVOUR_SECONDS", 0.05)

    async def main():
        scheduler = Scheduler()
        large = asyncio.create_task(job(Share(scheduler), lambda: None, 10))
        async with asyncio.timeout(30):
            while not large.done():
                with scheduler.favouring(Share(scheduler)):
                    await asyncio.sleep(0.01)

    asyncio.run(main())
