"""A session's WebSocket: the protocol, and a transport each for asyncio and for blocking code."""

import asyncio
import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import websocket
from yarl import URL

from scrimmage.client.http import RECONNECT_SECONDS, Http
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.live_steps import TimeStep, Verb


class RetriedRequest:
    """One request, which is sent again until it has a reply."""

    time_step: TimeStep

    def __init__(self, gateway: URL, fields: dict[str, Any]) -> None:
        self.frame = _frame(fields)
        self._gateway = gateway
        self._id = fields["id"]
        self._failing_since = 0.0

    def accept(self, frame: bytes) -> bool:
        """Whether `frame` is the reply. Replies to abandoned requests may still arrive."""
        reply = wire.unpack(frame)
        if reply["id"] not in (self._id, None):
            return False
        if error := reply.get("error"):
            raise (Unavailable if error["status"] == 503 else ScrimmageError)(**error)
        self.time_step = TimeStep.of(reply["position"])
        return True

    def retry_delay(self, error: Exception) -> float:
        """Seconds to wait before sending again. Raises once it has been failing for too long."""
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since <= RECONNECT_SECONDS:
            return 0.25
        if isinstance(error, Unavailable):
            raise error
        message = f"The gateway at {self._gateway} is out of reach ({error})."
        raise Unavailable("gateway_unreachable", message) from None


class Sequencer:
    """Numbers a session's requests, so that one that is sent twice is applied once."""

    def __init__(self, gateway: URL, seq: int) -> None:
        self.closed = self._busy = False
        self._gateway = gateway
        self._ids = itertools.count()
        self._seq: int | None = seq
        """None after a request that may or may not have been applied."""

    def needs_state(self, verb: Verb) -> bool:
        """Whether the session's `seq` must be read again before this request is made."""
        return verb is not Verb.STATE and self._seq is None

    @contextmanager
    def exchange(
        self, verb: Verb, render: Sequence[str], **fields: Any
    ) -> Iterator[RetriedRequest]:
        if self._busy or self.closed:
            cause = "has a request in progress. Await it" if self._busy else "is closed. Open one"
            raise ScrimmageError("session_unusable", f"This session {cause} first.", 409)
        fields["verb"] = verb
        fields["id"] = next(self._ids)
        seq = self._seq
        if render:
            fields["render"] = list(render)
        if verb is not Verb.STATE:
            fields["seq"] = None if seq is None else seq + 1
            self._seq = None
        self._busy = True
        try:
            exchange = RetriedRequest(self._gateway, fields)
            yield exchange
            self._seq = exchange.time_step["seq"]
        except ScrimmageError as error:
            if error.status < 500 and error.code != "wrong_seq":
                self._seq = seq  # The request was refused, so nothing has changed.
            raise
        finally:
            self._busy = False


@contextmanager
def allowing_no_episode() -> Iterator[None]:
    try:
        yield
    except ScrimmageError as error:
        if error.code != "needs_reset":
            raise


class AsyncTransport:
    def __init__(self, http: Http, path: str) -> None:
        self._http = http
        self._path = path
        self._socket: aiohttp.ClientWebSocketResponse | None = None

    async def complete(self, exchange: RetriedRequest) -> None:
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
        socket = self._socket
        self._socket = None
        if socket:
            await socket.close()


class BlockingTransport:
    """Sends a session's requests from the caller's thread, which saves two switches a step."""

    def __init__(self, http: Http, path: str) -> None:
        address = http.address(path)
        self._url = str(address.with_scheme(address.scheme.replace("http", "ws")))
        self._headers = dict(http.session.headers)
        self._socket: websocket.WebSocket | None = None

    def complete(self, exchange: RetriedRequest, timeout: float | None) -> None:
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
        socket = self._socket
        self._socket = None
        if socket:
            socket.shutdown()

    def _broken(self, error: BaseException) -> BaseException:
        """Drop the connection, because even Ctrl-C may have left half a frame on it."""
        self.close()
        lost = isinstance(error, websocket.WebSocketException | OSError)
        return ConnectionError(error) if lost else error


def _frame(fields: dict[str, Any]) -> bytes:
    with suppress(TypeError, OverflowError, ValueError):
        return wire.pack(fields)
    action = fields.get("action")
    with suppress(TypeError, OverflowError, ValueError, AttributeError):
        return wire.pack(fields | {"action": action.tolist()})  # type: ignore[union-attr]
    message = (
        f"The request cannot be sent: it must hold only numbers and arrays, not {fields!r:.200}."
    )
    raise ScrimmageError("bad_action" if "action" in fields else "invalid_request", message, 422)
