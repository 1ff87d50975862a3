"""A client of OpenEnv's protocol: its HTTP routes, and the socket that is one session.

It follows no redirect, so it reaches only the address that the operator declared.
"""

import http.client
import json
import queue
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from typing import Any

import websocket

from scrimmage.services.env.environments.openenv.servers import EnvServer

CONNECT_SECONDS = 10.0
CLOSING_SECONDS = 1.0
MAX_DOCUMENT_BYTES = 2**22
NOT_OPENENV = "does not speak OpenEnv's protocol"

Message = dict[str, Any]
"""A frame on the socket: its `type`, and its `data`."""


class SocketLost(Exception):
    """A session's socket closed, or could not be opened. The argument says how."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


def fetch(server: EnvServer, path: str, seconds: float, body: Any = None) -> tuple[int, Any]:
    """The status of an HTTP route, and its JSON if it gave any. With a `body` it is a POST."""
    data = None if body is None else json.dumps(body).encode()
    headers = server.headers | {"Content-Type": "application/json"}
    request = urllib.request.Request(server.address + path, data, headers)
    try:
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=seconds) as response:
            return response.status, json.loads(response.read(MAX_DOCUMENT_BYTES))
    except urllib.error.HTTPError as error:
        error.close()
        return error.code, None
    except ValueError:
        return http.HTTPStatus.OK, None
    except OSError as error:
        raise server.failure(f"cannot be reached: {getattr(error, 'reason', error)}") from None
    except http.client.HTTPException:
        raise server.failure(f"{NOT_OPENENV}: it does not answer in HTTP.") from None


class ServerSession:
    """One copy of the server's environment. Each request gets one reply, in order.

    A thread reads the socket all the time. It answers the server's pings while a policy thinks,
    and lets many sessions' replies be awaited together.
    """

    def __init__(self, server: EnvServer) -> None:
        self._server = server
        self._frames: queue.SimpleQueue[str | bytes] = queue.SimpleQueue()
        self._socket = _connect(server)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, kind: str, data: Any = None) -> None:
        """If the socket is lost, `receive` says so."""
        message = {"type": kind} if data is None else {"type": kind, "data": data}
        with suppress(OSError, websocket.WebSocketException):
            self._socket.send(json.dumps(message))

    @property
    def has_reply(self) -> bool:
        return not self._frames.empty()

    def receive(self, seconds: float) -> Message:
        try:
            frame = self._frames.get(timeout=seconds)
        except queue.Empty:
            raise SocketLost("no reply came in time (see SCRIMMAGE_STEP_SECONDS)") from None
        if not frame:
            self._frames.put(frame)  # A later call must not wait for a reply either.
            raise SocketLost("the socket closed")
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            message = json.loads(frame)
            if isinstance(message["type"], str) and isinstance(message["data"], dict):
                return message
        raise self._server.failure(f"{NOT_OPENENV}: its socket sent {frame!r:.80}.")

    def close(self) -> None:
        """The server frees the session before it closes the socket, so this waits for that."""
        self.send("close")
        self._reader.join(CLOSING_SECONDS)
        with suppress(OSError):
            self._socket.abort()

    def _read(self) -> None:
        with suppress(OSError, ValueError, websocket.WebSocketException):
            while frame := self._socket.recv():
                self._frames.put(frame)
        self._socket.shutdown()
        self._frames.put("")


def open_session(server: EnvServer, seconds: float) -> ServerSession | None:
    """A new session, or None if the server is full. It may take `seconds` to make one."""
    session = ServerSession(server)
    try:
        # A server says that it is full only after accepting the socket, so something is asked.
        session.send("state")
        reply = session.receive(seconds)
    except BaseException:
        session.close()
        raise
    code = reply["data"].get("code") if reply["type"] == "error" else None
    if code not in ("CAPACITY_REACHED", "FACTORY_ERROR", "SESSION_ERROR"):
        return session
    session.close()
    if code == "CAPACITY_REACHED":
        return None
    raise server.failure(f"could not make its environment: {error_text(reply)}")


def error_text(reply: Message) -> str:
    """What an error frame says, with each field that the server found invalid."""
    data = reply["data"]
    parts = [str(data.get("message"))]
    with suppress(TypeError, KeyError):
        parts += [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in data["errors"]]
    return f"{'. '.join(parts)!r:.500}"


def _connect(server: EnvServer) -> websocket.WebSocket:
    socket = websocket.WebSocket(skip_utf8_validation=True)  # Decoding checks it, much faster.
    url = f"ws{server.address.removeprefix('http')}/ws"
    try:
        socket.connect(
            url,
            header=server.headers,
            timeout=CONNECT_SECONDS,
            redirect_limit=0,
            suppress_origin=True,
        )
    except websocket.WebSocketBadStatusException as error:
        raise SocketLost(f"its route /ws gave status {error.status_code}") from None
    except (OSError, ValueError, websocket.WebSocketException) as error:
        raise SocketLost(f"its route /ws gave no socket: {error}") from None
    if socket.getstatus() != http.HTTPStatus.SWITCHING_PROTOCOLS:
        socket.shutdown()
        raise SocketLost(f"its route /ws gave status {socket.getstatus()}")
    socket.settimeout(None)
    return socket
