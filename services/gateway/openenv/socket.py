"""OpenEnv's WebSocket. Its frames have no ids, so each request gets one reply, in order."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web

from scrimmage.services.gateway.bodies import parse_json, to_json, validate
from scrimmage.services.gateway.context import Context
from scrimmage.services.gateway.openenv import codec, mcp
from scrimmage.services.gateway.openenv.session import Channel, NewEpisode, OpenEnvSession
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError, explained
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store.sessions.openenv import KEEP_SECONDS

REQUESTS_AHEAD = 16
"""How many requests are read before their turn."""
TYPES = ("reset", "step", "state", "close", "mcp")
CODES = {
    "malformed_json": "INVALID_JSON",
    "unknown_type": "UNKNOWN_TYPE",
    "too_many_sessions": "CAPACITY_REACHED",
    "unknown_session": "SESSION_ERROR",
}
FATAL = ("CAPACITY_REACHED", "FACTORY_ERROR", "SESSION_ERROR")
_ENCODER = json.JSONEncoder(
    allow_nan=False, check_circular=False, separators=(",", ":"), default=lambda a: a.tolist()
)


class OpenEnvSocket:
    def __init__(self, gateway: Context, env: str, handle: str | None) -> None:
        self._gateway = gateway
        self._env = env
        self._handle = handle
        self._session: OpenEnvSession | None = None
        # Compressing a step costs more than sending it. A long silence means a dead client.
        self._socket = web.WebSocketResponse(
            compress=False, max_msg_size=settings().max_body_bytes, receive_timeout=KEEP_SECONDS
        )
        self._requests: asyncio.Queue[str | bytes | None] = asyncio.Queue(REQUESTS_AHEAD)

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        await self._socket.prepare(request)
        # Pings are answered only while the socket is read, so reading goes on during a step.
        reading = asyncio.create_task(self._read())
        try:
            while (text := await self._requests.get()) is not None and await self._reply(text):
                pass
        except ConnectionError:
            pass
        finally:
            reading.cancel()
        # An MCP session that this socket only attached to stays open.
        if self._session and not self._handle:
            with suppress(ScrimmageError):
                await self._close_session(self._session)
        await self._socket.close()
        return self._socket

    async def _read(self) -> None:
        with suppress(TimeoutError, ConnectionError):
            async for frame in self._socket:
                if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._requests.put(frame.data)
        await self._requests.put(None)

    async def _reply(self, text: str | bytes) -> bool:
        """Returns whether the socket stays open."""
        try:
            kind, data = _request(text)
            if kind == "close":
                return False
            kind, data = await self._answer(kind, data)
        except Exception as error:
            kind = "error"
            data = self._error_data(explained(error))
        await self._socket.send_str(_frame({"type": kind, "data": data}))
        return kind != "error" or data["code"] not in FATAL

    async def _answer(self, kind: str, data: Any) -> tuple[str, Any]:
        if not self._session:
            spec = await self._gateway.catalogs.describe(EnvChoice(id=self._env))
            self._session = OpenEnvSession(self._gateway, spec, Channel.SOCKET)
        session = self._session
        if handle := self._handle or session.handle:
            await session.attach(handle)
        if kind == "step":
            return "observation", await _step(session, data)
        if kind == "reset":
            time_step = await session.reset(validate(NewEpisode, data))
            return "observation", codec.result(session.spec, time_step, is_reset=True)
        if kind == "state":
            return "state", await session.state() if session.episode else codec.NO_STATE
        return "mcp", await mcp.answer(session, data)

    def _error_data(self, error: ScrimmageError) -> dict[str, str]:
        if error.code in CODES:
            code = CODES[error.code]
        elif error.code in ("unknown_env", "missing_dependency"):
            code = "FACTORY_ERROR"
        else:
            code = "VALIDATION_ERROR" if error.status in (400, 404, 422) else "EXECUTION_ERROR"
        return {"message": error.message, "code": code, "cause": error.code}

    async def _close_session(self, session: OpenEnvSession) -> None:
        if session.handle:
            await session.attach(session.handle)
            await mcp.close(session)
        else:
            await session.close()


def _frame(reply: dict[str, Any]) -> str:
    """A reply as JSON. Infinities are rare, so they are looked for only after encoding fails."""
    try:
        return _ENCODER.encode(reply)
    except ValueError:
        return to_json(wire.jsonable(reply))


def _request(text: str | bytes) -> tuple[str, Any]:
    message = parse_json(text)
    if not isinstance(message, dict) or message.get("type") not in TYPES:
        advice = f"A request is an object whose type is one of {', '.join(TYPES)}."
        raise ScrimmageError("unknown_type", advice)
    return message["type"], message.get("data", {})


async def _step(session: OpenEnvSession, action: Any) -> dict[str, Any]:
    """Answer a step frame. OpenEnv's MCP client sends its tool calls as steps too."""
    match action:
        case {"type": "list_tools"}:
            return {
                "observation": {"tools": mcp.tools(session.spec)},
                "reward": None,
                "done": False,
            }
        case {"type": "call_tool", "tool_name": name}:
            params = validate(mcp.Params, {"name": name, "arguments": action.get("arguments")})
            result = await mcp.call_tool(session, params)
            outcome = {field: result["data"][field] for field in ("reward", "done", "metadata")}
            return {"observation": {"tool_name": name, "result": result}, **outcome}
    return codec.result(session.spec, await session.step(action))
