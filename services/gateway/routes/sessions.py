"""Live sessions over HTTP."""

from typing import Any

from aiohttp import web
from pydantic import Field

from scrimmage.services.gateway import sockets
from scrimmage.services.gateway.bodies import body, query, reply, validate
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.routes.jobs import ROW_TYPES, RowsQuery, send_rows
from scrimmage.services.gateway.routing import IDEMPOTENCY_KEY, Routes
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.images import png
from scrimmage.shared.contracts.requests import Request
from scrimmage.shared.contracts.session_requests import (
    ResetRequest,
    SessionRequest,
    StateRequest,
    StepRequest,
)

routes = Routes()
ONE = "/v1/sessions/{id}"


class StateQuery(Request):
    render: str = Field("", pattern=r"^((text|state|image)(,(text|state|image))*)?$")
    """Which of `text`, `state` and `image` the position's `view` is to hold, joined by commas."""


@routes.add("POST", "/v1/sessions", body=SessionRequest, status=201, headers=[IDEMPOTENCY_KEY])
async def create(request: web.Request) -> web.Response:
    """Open a session, in which the client plays one side and the services the others.

    Posting the same body again with the same `Idempotency-Key` header opens no second one.
    """
    wanted, key = await body(request, SessionRequest), request.headers.get(IDEMPOTENCY_KEY)
    return _created(await context(request).sessions.create(wanted, key))


@routes.add("GET", ONE)
async def show(request: web.Request) -> web.Response:
    """The session, with the grades of its finished episodes."""
    return reply(await context(request).sessions.get(request.match_info["id"]))


@routes.add("DELETE", ONE)
async def close(request: web.Request) -> web.Response:
    """Close it, and get its last grades. Episodes in progress are abandoned."""
    return reply(await context(request).sessions.close(request.match_info["id"]))


@routes.add("POST", f"{ONE}/reset", body=ResetRequest)
async def reset(request: web.Request) -> web.Response:
    """Begin an episode, and get the position at the client's first turn."""
    wanted = await body(request, ResetRequest)
    return _position(await context(request).sessions.reset(request.match_info["id"], wanted))


@routes.add("POST", f"{ONE}/step", body=StepRequest)
async def step(request: web.Request) -> web.Response:
    """Act, and get the position at the client's next turn, or at the end."""
    wanted = await body(request, StepRequest)
    return _position(await context(request).sessions.step(request.match_info["id"], wanted))


@routes.add("GET", f"{ONE}/state", query=StateQuery)
async def state(request: web.Request) -> web.Response:
    """The last position again."""
    parts = query(request, StateQuery).render
    wanted = validate(StateRequest, {"render": parts.split(",") if parts else []})
    return _position(await context(request).sessions.state(request.match_info["id"], wanted))


@routes.add("POST", f"{ONE}/fork", status=201, headers=[IDEMPOTENCY_KEY])
async def fork(request: web.Request) -> web.Response:
    """Open an independent copy, at the same position."""
    key = request.headers.get(IDEMPOTENCY_KEY)
    return _created(await context(request).sessions.fork(request.match_info["id"], key))


@routes.add("GET", f"{ONE}/episodes", query=RowsQuery, produces=ROW_TYPES)
async def episodes(request: web.Request) -> web.StreamResponse:
    """Its finished episodes, a row each, in the order that they ended."""
    session = await context(request).sessions.graded(request.match_info["id"])
    return await send_rows(request, session)


routes.add("GET", f"{ONE}/socket", status=101, produces=())(sockets.session_socket)


def _created(document: dict[str, Any]) -> web.Response:
    response = reply(document, 201)
    response.headers["Location"] = ONE.format(id=document["id"])
    return response


def _position(position: dict[str, Any]) -> web.Response:
    views = position.get("view", [])
    for view in views if isinstance(views, list) else [views]:
        if "image" in view:
            view["image"] = png(view["image"])
    return reply(wire.jsonable(position))
