"""Calls between two `Rpc`s, over a real Redis."""

import asyncio
from dataclasses import dataclass

import pytest

from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.calls import Call, DescribeEnv
from scrimmage.shared.runtime import keys, rpc
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.tasks import run_until_first
from tests.cluster import Cluster


@dataclass
class Point:
    x: int


@dataclass
class Double(Call[Point]):
    point: Point


async def double(call):
    return Point(2 * call.point.x)


@pytest.fixture(scope="module")
def url():
    with Cluster() as cluster:
        yield cluster.bus_url


@pytest.fixture
def run(url, monkeypatch):
    """Run `await test(caller, worker)` while both serve."""
    monkeypatch.setattr(rpc, "RESEND_SECONDS", (0.01, 0.01))

    async def serve(test):
        async with RedisClient(url) as redis, asyncio.timeout(30):
            caller, worker = rpc.Rpc(redis, "caller"), rpc.Rpc(redis, "worker")
            await run_until_first(test(caller, worker), caller.serve(), worker.serve())

    return lambda test: asyncio.run(serve(test))


def test_fields_from_a_newer_version_are_ignored_both_ways(run):
    @dataclass
    class NewerPoint(Point):
        y: int

    async def newer_double(call):
        assert call == Double(Point(2))
        return NewerPoint(4, 5)

    async def test(caller, worker):
        worker.handle(Double, newer_double)
        call = Double(NewerPoint(2, 3))
        call.urgent = True
        assert await caller.call("worker", call) == Point(4)

    run(test)


def test_an_error_arrives_whole(run):
    async def refuse(call):
        raise Unavailable("busy", f"No {call.choice.id}.", option="env")

    async def test(caller, worker):
        worker.handle(DescribeEnv, refuse)
        with pytest.raises(Unavailable) as raised:
            await caller.call("worker", DescribeEnv(EnvChoice(id="go")))
        assert raised.value.args == ("busy", "No go.", 503, "env")

    run(test)


def test_a_call_is_sent_again_until_it_has_a_reply(run):
    tickets = []

    async def test(caller, worker):
        async def lose_the_reply(call, ticket):
            tickets.append(ticket)
            worker.handle(Double, double)

        worker.handle_deferred(Double, lose_the_reply)
        assert await caller.call("worker", Double(Point(1))) == Point(2)

    run(test)
    assert len(tickets) == 1


def test_repeats_of_a_slow_call_start_no_more_work(run):
    events = []

    async def slowly(call):
        events.append("start")
        await asyncio.sleep(1)
        events.append("end")
        return await double(call)

    async def test(caller, worker):
        worker.handle(Double, slowly)
        assert await caller.call("worker", Double(Point(1))) == Point(2)

    run(test)
    assert events[:2] == ["start", "end"]


def test_the_inference_queue_keeps_one_copy_of_a_call_and_none_once_it_is_cancelled(run, url):
    async def test(caller, worker):
        async with RedisClient(url) as redis:
            calling = asyncio.create_task(caller.call(None, Double(Point(1))))
            while not (first := await redis.call("XRANGE", keys.INFERENCE, "-", "+")):
                pass
            while first[0] in await redis.call("XRANGE", keys.INFERENCE, "-", "+"):
                await asyncio.sleep(0.05)
            calling.cancel()
            while await redis.call("XLEN", keys.INFERENCE):
                await asyncio.sleep(0.05)

    run(test)


@pytest.mark.parametrize(
    ("subscribed", "limit", "entries"), [(True, 999, 0), (True, 9, 1), (False, 999, 1)]
)
def test_a_reply_takes_the_inbox_if_it_is_large_or_unheard(url, subscribed, limit, entries):
    async def test():
        heard, ticket = asyncio.Event(), rpc.Ticket(f"{subscribed}-{limit}", 0)
        async with RedisClient(url) as redis, redis.connection() as channel:
            if subscribed:
                await channel.subscribe(keys.inbox(ticket.process_id), lambda _: heard.set())
            rpc.send_reply(redis, ticket, Point(1), limit)
            await redis.ping()
            if not entries:
                await asyncio.wait_for(heard.wait(), 30)
            assert await redis.call("XLEN", keys.inbox(ticket.process_id)) == entries

    asyncio.run(test())


def test_a_call_fails_when_its_worker_stops(url):
    async def main():
        caller, worker = Node(["gateway"], url), Node(["env"], url)
        serving = asyncio.create_task(worker.serve())

        async def stop(call, ticket):
            serving.cancel()

        async def test():
            while not caller.workers("env"):
                await asyncio.sleep(0.05)
            with pytest.raises(ScrimmageError, match="stopped before it answered"):
                await caller.call(worker.id, Double(Point(1)))

        worker.rpc.handle_deferred(Double, stop)
        await asyncio.wait_for(run_until_first(test(), caller.serve()), 30)
        await asyncio.gather(caller.close(), worker.close())

    asyncio.run(main())


def test_a_call_to_one_worker_fails_at_once_without_redis(tmp_path):
    async def main():
        await rpc.Rpc(RedisClient(f"unix://{tmp_path}/none"), "caller").call("w", Double(Point(1)))

    with pytest.raises(Unavailable, match="out of reach"):
        asyncio.run(asyncio.wait_for(main(), 30))
