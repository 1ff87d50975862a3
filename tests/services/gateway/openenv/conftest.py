import json
from contextlib import ExitStack

import aiohttp
import pytest

from scrimmage.client.loop import BackgroundLoop


class Socket:
    """A plain WebSocket that speaks OpenEnv's frames."""

    def __init__(self, loop, url):
        self.run = loop.run
        self.run(self._connect(url))

    async def _connect(self, url):
        self._session = aiohttp.ClientSession()
        self.raw = await self._session.ws_connect(url, autoping=False)

    def send(self, kind, data=None):
        self.run(self.raw.send_json({"type": kind} | ({} if data is None else {"data": data})))

    def frame(self):
        return self.run(self.raw.receive(120))

    def reply(self):
        return json.loads(self.frame().data, parse_constant=pytest.fail)

    def ask(self, kind, data=None):
        self.send(kind, data)
        return self.reply()["data"]

    def close(self):
        self.run(self._session.close())


@pytest.fixture
def connect(client):
    """`connect("/envs/connect4")` opens that server's socket, by default on the shared stack."""
    with ExitStack() as stack:
        loop = BackgroundLoop()
        stack.callback(loop.close)

        def open_socket(prefix="", query="", url=client.url):
            socket = Socket(loop, f"{url}{prefix}/ws{query}")
            stack.callback(socket.close)
            return socket

        yield open_socket
