"""A session over a WebSocket, in msgpack."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web

from scrimmage.services.gateway.bodies import validate
from scrimmage.services.gateway.context import context, listed_in
from scrimmage.services.gateway.sessions import VERBS, Sessions
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.rpc import explained
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import Tasks

MAX_UNANSWERED = 64
"""A client that is this far ahead is not read until it has had a reply."""
_MAP_OF_TWO = b"\x82"
_ID, _POSITION = wire.pack("id"), wire.pack("position")


async def session_socket(request: web.Request) -> web.WebSocketResponse:
    """Reset, step and read the state over a WebSocket.

    Each binary msgpack frame `{"id", "verb", ...}` gets `{"id", "position"}` or `{"id", "error"}`.
    """
    gateway, session_id = context(request), request.match_info["id"]
    socket = web.WebSocketResponse(max_msg_size=settings().max_body_bytes, compress=False)
    await socket.prepare(request)
    answering, room = Tasks(), asyncio.Semaphore(MAX_UNANSWERED)

    async def answer(frame: Any) -> None:
        try:
            with suppress(ConnectionError):
                await socket.send_bytes(await _answer(gateway.sessions, session_id, frame))
        finally:
            room.release()

    try:
        # Pings are answered only while this loop waits, so requests are answered beside it.
        with listed_in(gateway.sockets):
            async for message in socket:
                if message.type != WSMsgType.ERROR:
                    await room.acquire()
                    answering.start(answer(message.data))
    finally:
        await answering.cancel()
    return socket


async def _answer(sessions: Sessions, session_id: str, frame: Any) -> bytes:
    number = None
    try:
        fields = _fields(frame)
        number, verb = fields.pop("id", None), fields.pop("verb", None)
        if not isinstance(verb, str) or verb not in VERBS:
            raise ScrimmageError("invalid_request", f"verb is one of {', '.join(VERBS)}.", 422)
        position = await sessions.play(session_id, verb, validate(VERBS[verb], fields))
        return b"".join([_MAP_OF_TWO, _ID, wire.pack(number), _POSITION, position])
    except Exception as error:
        failure = explained(error)
        return wire.pack({"id": number, "error": {**failure.to_json(), "status": failure.status}})


def _fields(frame: Any) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(frame, bytes) and isinstance(fields := wire.unpack(frame, tight=False), dict):
            return fields
    raise ScrimmageError("malformed_frame", "A frame must be binary, and hold one msgpack map.")
