"""An interrupt leaves no job running."""

import asyncio

import pytest

import scrimmage


def test_a_job_is_cancelled_if_the_interrupt_comes_before_the_gateways_answer(client):
    async def interrupt():
        async with scrimmage.connect_async(client.url) as other:
            request = other._http.request
            posted = asyncio.Queue()

            async def answer_late(method, path, **options):
                answer = await request(method, path, **options)
                if (method, path) == ("POST", "/v1/runs"):
                    posted.put_nowait(answer["id"])
                    await asyncio.sleep(0.2)
                return answer

            other._http.request = answer_late
            run = asyncio.create_task(other.run("tictactoe", ["random"] * 2, episodes=10**8))
            job_id = await posted.get()
            run.cancel()
            with pytest.raises(asyncio.CancelledError):
                await run
            return job_id

    assert client.get(asyncio.run(interrupt())).status == "cancelled"
