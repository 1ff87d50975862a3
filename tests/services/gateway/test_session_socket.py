"""The WebSocket, and clients that give up."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import msgpack
import pytest

import scrimmage
from tests.cluster import until


def test_the_reply_to_a_step_that_was_given_up_answers_nothing_else(client, gate):
    with client.session("gated", env_args={"gate": gate.name}) as session:
        session.reset()
        with pytest.raises(TimeoutError):
            session.step(1, timeout=0.05)
        until((gate / "entered").exists)
        (gate / "open").touch()
        assert session.step(0)["observation"] == 2
        assert session.reset()["observation"] == 0


def test_a_cancelled_step_answers_nothing_else(client, gate):
    async def play():
        async with scrimmage.connect_async(client.url) as other:
            session = await other.session("gated", env_args={"gate": gate.name})
            await session.reset()
            slow = asyncio.create_task(session.step(1))
            await asyncio.to_thread(until, (gate / "entered").exists)
            slow.cancel()
            await asyncio.wait([slow])
            (gate / "open").touch()
            return await session.reset()

    position = asyncio.run(play())
    assert (position["observation"], position["seq"]) == (0, 3)


def test_pings_and_bad_frames_are_answered_during_a_slow_step(client, gate):
    async def talk(url):
        async with aiohttp.ClientSession() as http, http.ws_connect(url, autoping=False) as socket:
            await socket.send_bytes(msgpack.packb({"id": "slow", "verb": "step", "action": 1}))
            await asyncio.to_thread(until, (gate / "entered").exists)
            await socket.ping()
            assert (await socket.receive()).type == aiohttp.WSMsgType.PONG
            frames = [b"\xc1", msgpack.packb([1]), msgpack.packb({"id": 7, "verb": ["step"]})]
            for frame, code in zip(
                frames, ["malformed_frame"] * 2 + ["invalid_request"], strict=True
            ):
                await socket.send_bytes(frame)
                assert msgpack.unpackb(await socket.receive_bytes())["error"]["code"] == code
            (gate / "open").touch()
            return msgpack.unpackb(await socket.receive_bytes())

    with client.session("gated", env_args={"gate": gate.name}) as session:
        session.reset()
        reply = asyncio.run(talk(f"{client.url.rstrip('/')}/v1/sessions/{session.id}/socket"))
    assert (reply["id"], reply["position"]["observation"]) == ("slow", 1)


@pytest.mark.slow
def test_a_slow_step_that_the_gateway_repeats_is_applied_once(client, http, gate):
    with client.session("gated", env_args={"gate": gate.name}) as session:
        session.reset()
        with ThreadPoolExecutor() as threads:
            path = f"/v1/sessions/{session.id}/step"
            slow = threads.submit(http, "POST", path, {"action": 1})
            until((gate / "entered").exists)
            behind = threads.submit(http, "POST", path, {"action": 0})
            time.sleep(4)  # A gateway repeats a call after three seconds.
            (gate / "open").touch()
        assert [reply.result().json["observation"] for reply in (slow, behind)] == [1, 2]
        assert session.state()["observation"] == 2
