"""A session's WebSocket, for asyncio and for code that blocks. Each connects when it is needed."""

import asyncio
import time

import aiohttp
import websocket

from scrimmage.client.http import Http
from scrimmage.live.protocol import Exchange
from scrimmage.shared.contracts.errors import Unavailable


class AsyncTransport:
    def __init__(self, http: Http, path: str) -> None:
        self._http, self._path = http, path
        self._socket: aiohttp.ClientWebSocketResponse | None = None

    async def complete(self, exchange: Exchange) -> None:
        while True:
            try:
                await self._send(exchange.frame)
                while not exchange.accept(await self._receive()):
                    pass
                return
            except (ConnectionError, Unavailable) as error:
                await asyncio.sleep(exchange.retry_delay(error))

    async def _send(self, frame: bytes) -> None:
        try:
            if self._socket is None:
                address = self._http.address(self._path)
                self._socket = await self._http.session.ws_connect(address, max_msg_size=0)
            await self._socket.send_bytes(frame)
        except (aiohttp.ClientError, OSError) as error:
            await self.close()
            raise ConnectionError(error) from None

    async def _receive(self) -> bytes:
        assert self._socket
        message = await self._socket.receive()
        if message.type != aiohttp.WSMsgType.BINARY:
            await self.close()
            raise ConnectionError("it closed the connection")
        return message.data

    async def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            await socket.close()


class BlockingTransport:
    """It waits in the caller's thread, which saves each step two switches between threads."""

    def __init__(self, http: Http, path: str) -> None:
        address = http.address(path)
        self._url = str(address.with_scheme(address.scheme.replace("http", "ws")))
        self._headers = dict(http.session.headers)
        self._socket: websocket.WebSocket | None = None

    def complete(self, exchange: Exchange, timeout: float | None) -> None:
        while True:
            try:
                self._send(exchange.frame, timeout)
                while not exchange.accept(self._receive(timeout)):
                    pass
                return
            except (ConnectionError, Unavailable) as error:
                time.sleep(exchange.retry_delay(error))

    def _send(self, frame: bytes, timeout: float | None) -> None:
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
            if self._socket.gettimeout() != timeout:
                self._socket.settimeout(timeout)
            self._socket.send_binary(frame)
        except BaseException as error:
            raise self._broken(error) from None

    def _receive(self, timeout: float | None) -> bytes:
        assert self._socket
        try:
            kind, frame = self._socket.recv_data()
            if kind != websocket.ABNF.OPCODE_BINARY:
                raise ConnectionError("it closed the connection")
            return frame
        except websocket.WebSocketTimeoutException:
            raise TimeoutError(f"No reply came in {timeout:g} s.") from None
        except BaseException as error:
            raise self._broken(error) from None

    def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.shutdown()

    def _broken(self, error: BaseException) -> BaseException:
        """Drop the connection, because even Ctrl-C may have left half a frame on it."""
        self.close()
        lost = isinstance(error, websocket.WebSocketException | OSError)
        return ConnectionError(error) if lost else error
