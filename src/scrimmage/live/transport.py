"""A session's WebSocket, for asyncio and for code that blocks. Each connects when it is needed."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar

import aiohttp
import websocket

from scrimmage.client.http import Http

Result = TypeVar("Result")


class Transport(Protocol):
    """Sending and receiving raise ConnectionError, after which the line can be used again."""

    async def send(self, frame: bytes) -> None: ...
    async def receive(self) -> bytes: ...
    async def pause(self, seconds: float) -> None: ...
    async def close(self) -> None: ...


class AsyncTransport:
    def __init__(self, http: Http, path: str) -> None:
        self._http, self._path = http, path
        self._socket: aiohttp.ClientWebSocketResponse | None = None

    async def send(self, frame: bytes) -> None:
        try:
            if self._socket is None:
                address = self._http.address(self._path)
                self._socket = await self._http.session.ws_connect(address, max_msg_size=0)
            await self._socket.send_bytes(frame)
        except (aiohttp.ClientError, OSError) as error:
            await self.close()
            raise ConnectionError(error) from None

    async def receive(self) -> bytes:
        assert self._socket
        message = await self._socket.receive()
        if message.type != aiohttp.WSMsgType.BINARY:
            await self.close()
            raise ConnectionError("it closed the connection")
        return message.data

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            await socket.close()


class BlockingTransport:
    """It waits in the caller's own thread, which spares each step two hops between threads.

    Its coroutines never suspend, so `at_once` can run them, and whatever awaits only them.
    """

    def __init__(self, http: Http, path: str) -> None:
        address = http.address(path)
        self._url = str(address.with_scheme(address.scheme.replace("http", "ws")))
        self._headers = dict(http.session.headers)
        self._socket: websocket.WebSocket | None = None
        self.timeout: float | None = None

    async def send(self, frame: bytes) -> None:
        try:
            if self._socket is None:
                # Like the rest of the client, it ignores the environment's proxies.
                self._socket = websocket.create_connection(
                    self._url,
                    timeout=5,
                    header=self._headers,
                    enable_multithread=False,
                    http_no_proxy=["*"],
                    suppress_origin=True,
                )
            if self._socket.gettimeout() != self.timeout:
                self._socket.settimeout(self.timeout)
            self._socket.send_binary(frame)
        except BaseException as error:
            raise self._broken(error) from None

    async def receive(self) -> bytes:
        assert self._socket
        try:
            kind, frame = self._socket.recv_data()
            if kind != websocket.ABNF.OPCODE_BINARY:
                raise ConnectionError("it closed the connection")
            return frame
        except websocket.WebSocketTimeoutException:
            raise TimeoutError(f"No reply came in {self.timeout:g} s.") from None
        except BaseException as error:
            raise self._broken(error) from None

    async def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._hang_up()

    def _hang_up(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.shutdown()

    def _broken(self, error: BaseException) -> BaseException:
        """Even Ctrl-C may have left half a frame on the connection."""
        self._hang_up()
        lost = isinstance(error, websocket.WebSocketException | OSError)
        return ConnectionError(error) if lost else error


def at_once(work: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("the coroutine suspended")
