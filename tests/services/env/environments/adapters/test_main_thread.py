"""Work on a child's main thread may wait for the event loop that it has paused."""

import asyncio

import pytest

from scrimmage.services.env.environments.isolation.main_thread import MainThread


def test_other_work_does_not_begin_while_some_waits():
    thread = MainThread()
    order = []

    async def fetch():
        thread.call(lambda: order.append("other work"))
        await asyncio.sleep(0.01)
        return "weights"

    async def main():
        await thread.call(lambda: order.append(thread.wait(fetch())))

    thread.run(main())
    assert order == ["weights", "other work"]


def test_cancelling_the_caller_ends_the_wait():
    thread = MainThread()

    async def main():
        call = thread.call(lambda: thread.wait(asyncio.sleep(3600)))
        asyncio.get_running_loop().call_later(0.01, call.cancel)
        with pytest.raises(asyncio.CancelledError):
            await call
        return await thread.call(lambda: "the next job")

    assert thread.run(main()) == "the next job"
