"""Live sessions over HTTP, and over a WebSocket in msgpack."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web
from pydantic import Field

from scrimmage.services.gateway import policy_uses
from scrimmage.services.gateway.bodies import body, query, reply, validate
from scrimmage.services.gateway.context import context, listed_in
from scrimmage.services.gateway.routes.episodes import ROW_TYPES, RowsQuery, send_rows
from scrimmage.services.gateway.routing import IDEMPOTENCY_KEY, Routes
from scrimmage.services.gateway.sessions import VERBS, Sessions
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, explained
from scrimmage.shared.contracts.messages.live_steps import TimeStep
from scrimmage.shared.contracts.messages.sessions import SessionDocument
from scrimmage.shared.contracts.requests.runs import Request
from scrimmage.shared.contracts.requests.sessions import (
    ResetRequest,
    SessionRequest,
    StateRequest,
    StepRequest,
)
from scrimmage.shared.contracts.results.runs import EpisodeRow
from scrimmage.shared.reports.images import png
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import Tasks

routes = Routes()
ONE = "/v1/sessions/{id}"
MAX_UNANSWERED = 64
"""A client that is this far ahead is not read until it has had a reply."""
_MAP_OF_TWO = b"\x82"
_ID = wire.pack("id")
_POSITION = wire.pack("position")
_REQUESTS = {verb.value: model for model, verb in VERBS.items()}


class StateQuery(Request):
    render: str = Field("", pattern=r"^((text|state|image)(,(text|state|image))*)?$")
    """Which of `text`, `state` and `image` the time step's `view` is to hold, joined by commas."""


@routes.add(
    "POST",
    "/v1/sessions",
    body=SessionRequest,
    status=201,
    headers=[IDEMPOTENCY_KEY],
    response=SessionDocument,
)
async def create(request: web.Request) -> web.Response:
    """Open a session, in which the client plays one side and the services the others.

    Posting the same body again with the same `Idempotency-Key` header opens no second one.
    """
    wanted = await body(request, SessionRequest)
    key = request.headers.get(IDEMPOTENCY_KEY)
    session = await context(request).sessions.create(wanted, key)
    await context(request).policies.release_uploads(policy_uses.texts(wanted.model_dump()))
    return _created(session)


@routes.add("GET", ONE, response=SessionDocument)
async def show(request: web.Request) -> web.Response:
    """The session, with the grades of its finished episodes."""
    return reply((await context(request).sessions.graded(request.match_info["id"])).document())


@routes.add("DELETE", ONE, response=SessionDocument)
async def close(request: web.Request) -> web.Response:
    """Close it, and get its last grades. Episodes in progress are abandoned."""
    return reply(await context(request).sessions.close(request.match_info["id"]))


@routes.add("POST", f"{ONE}/reset", body=ResetRequest, response=TimeStep)
async def reset(request: web.Request) -> web.Response:
    """Begin an episode, and get the time step at the client's first turn."""
    return await _play(request, await body(request, ResetRequest))


@routes.add("POST", f"{ONE}/step", body=StepRequest, response=TimeStep)
async def step(request: web.Request) -> web.Response:
    """Act, and get the time step at the client's next turn, or at the end."""
    return await _play(request, await body(request, StepRequest))


@routes.add("GET", f"{ONE}/state", query=StateQuery, response=TimeStep)
async def state(request: web.Request) -> web.Response:
    """The last time step again."""
    parts = query(request, StateQuery).render
    wanted = validate(StateRequest, {"render": parts.split(",") if parts else []})
    return await _play(request, wanted)


@routes.add("POST", f"{ONE}/fork", status=201, headers=[IDEMPOTENCY_KEY], response=SessionDocument)
async def fork(request: web.Request) -> web.Response:
    """Open an independent copy, in the same state."""
    key = request.headers.get(IDEMPOTENCY_KEY)
    return _created(await context(request).sessions.fork(request.match_info["id"], key))


@routes.add("GET", f"{ONE}/episodes", query=RowsQuery, produces=ROW_TYPES, response=EpisodeRow)
async def episodes(request: web.Request) -> web.StreamResponse:
    """Its finished episodes, a row each, in the order that they ended."""
    session = await context(request).sessions.graded(request.match_info["id"])
    return await send_rows(request, session)


@routes.add("GET", f"{ONE}/socket", status=101, produces=())
async def session_socket(request: web.Request) -> web.WebSocketResponse:
    """Reset, step and read the state over a WebSocket.

    Each binary msgpack frame `{"id", "verb", ...}` gets `{"id", "position"}` or `{"id", "error"}`.
    """
    gateway = context(request)
    session_id = request.match_info["id"]
    socket = web.WebSocketResponse(max_msg_size=settings().max_body_bytes, compress=False)
    await socket.prepare(request)
    answering = Tasks()
    room = asyncio.Semaphore(MAX_UNANSWERED)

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
    frame_id = None
    try:
        fields = _fields(frame)
        frame_id = fields.pop("id", None)
        verb = fields.pop("verb", None)
        if not isinstance(verb, str) or verb not in _REQUESTS:
            raise ScrimmageError("invalid_request", f"verb is one of {', '.join(_REQUESTS)}.", 422)
        time_step = await sessions.play_packed(session_id, validate(_REQUESTS[verb], fields))
        return b"".join([_MAP_OF_TWO, _ID, wire.pack(frame_id), _POSITION, time_step])
    except Exception as error:
        failure = explained(error)
        return wire.pack({"id": frame_id, "error": {**failure.to_json(), "status": failure.status}})


def _fields(frame: Any) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(frame, bytes) and isinstance(fields := wire.unpack(frame, tight=False), dict):
            return fields
    raise ScrimmageError("malformed_frame", "A frame must be binary, and hold one msgpack map.")


def _created(document: SessionDocument) -> web.Response:
    response = reply(document, 201)
    response.headers["Location"] = ONE.format(id=document.id)
    return response


async def _play(request: web.Request, wanted: StateRequest) -> web.Response:
    time_step = await context(request).sessions.play(request.match_info["id"], wanted)
    views = time_step.get("view", [])
    for view in views if isinstance(views, list) else [views]:
        if "image" in view:
            view["image"] = png(view["image"])
    return reply(wire.jsonable(time_step))
