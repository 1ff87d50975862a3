"""Large runs pause for small ones, though never for long."""

import asyncio

from scrimmage.services.env import scheduler
from scrimmage.services.env.scheduler import Overtaking


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


def test_a_hold_ends_with_its_run_and_the_next_must_wait(monkeypatch):
    monkeypatch.setattr(scheduler, "HOLD_SECONDS", 1000)
    monkeypatch.setattr(scheduler, "REST", 10**9)

    async def main():
        overtaking = Overtaking()
        first, second = (asyncio.create_task(overtaking.hold()) for _ in range(2))
        await settle()
        assert not overtaking.clear.is_set()
        first.cancel()
        await settle()
        assert overtaking.clear.is_set() and not second.done()

    asyncio.run(main())


def test_a_slow_small_run_cannot_hold_the_others(monkeypatch):
    monkeypatch.setattr(scheduler, "HOLD_SECONDS", 0.05)

    async def main():
        overtaking = Overtaking()
        hold = asyncio.create_task(overtaking.hold())
        while overtaking.clear.is_set():
            assert not hold.done(), "Large batches were never held."
            await asyncio.sleep(0)
        await asyncio.wait_for(hold, 30)  # Nothing cancels it, so it must end by itself.
        assert overtaking.clear.is_set()

    asyncio.run(main())
