"""A WebSocket to a policy's server, which tells a fault that may pass from a wrong address.

The address comes from a variable of whoever starts the workers, so that no request can choose one:
POLICY_SERVER, or POLICY_SERVER_NEW for an agent with `server=new`.
"""

import asyncio
import math
import os
import time
from collections import defaultdict

import aiohttp

from scrimmage.plugins import ServerFault

GREETING_SECONDS = 3
REPLY_SECONDS = 50
RECENT_SECONDS = 60
"""A server that has answered within this time has the right address, and may come back."""

_last_answer = defaultdict(lambda: -math.inf)
_opening = defaultdict(asyncio.Lock)


class PolicySocket:
    def __init__(self, protocol, server):
        variable = f"POLICY_SERVER_{server}".upper() if server else "POLICY_SERVER"
        if variable not in os.environ:
            raise LookupError(f"Set {variable} to the server's address, as ws://HOST:PORT.")
        self.url = os.environ[variable]
        self.description = f"{protocol} server at {self.url}"
        self.session = None
        self.socket = None

    async def open(self, greet):
        """Connect, and await `greet(seconds)`, which raises if the server is of another kind."""
        if not self._is_known():
            async with _opening[self.description]:  # One socket finds out for all.
                if not self._is_known():
                    try:
                        return await self._open(greet, GREETING_SECONDS)
                    except (ServerFault, ValueError) as error:
                        raise ConnectionError(f"There is no {self.description}. {error}") from None
        return await self._open(greet, REPLY_SECONDS)

    async def send(self, data):
        try:
            await self.socket.send_bytes(data)
        except (aiohttp.ClientError, OSError) as error:
            raise ServerFault(f"{self.url} closed the socket: {error}") from None

    async def receive(self, seconds=REPLY_SECONDS):
        try:
            message = await self.socket.receive(seconds)
        except TimeoutError:
            raise ServerFault(f"{self.url} did not answer within {seconds} s.") from None
        if message.type is aiohttp.WSMsgType.TEXT:
            raise ServerFault(f"{self.url} said: {message.data[-500:]}")
        if message.type is not aiohttp.WSMsgType.BINARY:
            raise ServerFault(f"{self.url} closed the socket.")
        if self._is_known():
            _last_answer[self.description] = time.monotonic()
        return message.data

    async def close(self):
        if self.socket:
            await self.socket.close()
        if self.session:
            await self.session.close()

    def _is_known(self):
        return time.monotonic() - _last_answer[self.description] < RECENT_SECONDS

    async def _open(self, greet, seconds):
        self.session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REPLY_SECONDS))
        closing = aiohttp.ClientWSTimeout(ws_close=1)
        try:
            self.socket = await self.session.ws_connect(self.url, max_msg_size=0, timeout=closing)
        except (aiohttp.ClientError, OSError) as error:
            raise ServerFault(f"{self.url} opened no WebSocket: {error}") from None
        await greet(seconds)
        _last_answer[self.description] = time.monotonic()
