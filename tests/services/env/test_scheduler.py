"""Large runs pause for small ones, though never for long."""

import asyncio

from scrimmage.services.env import scheduler as overtaking
from scrimmage.services.env.scheduler import Overtaking


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


def test_a_hold_ends_with_its_run_and_the_next_must_wait(monkeypatch):
    monkeypatch.setattr(overtaking, "HOLD_SECONDS", 1000)
    monkeypatch.setattr(overtaking, "REST", 10**9)

    async def main():
        road = Overtaking()
        first, second = (asyncio.create_task(road.hold()) for _ in range(2))
        await settle()
        assert not road.clear.is_set()
        first.cancel()
        await settle()
        assert road.clear.is_set() and not second.done()

    asyncio.run(main())


def test_a_slow_small_run_cannot_hold_the_others(monkeypatch):
    monkeypatch.setattr(overtaking, "HOLD_SECONDS", 0.001)
    road = Overtaking()
    asyncio.run(road.hold())
    assert road.clear.is_set()
