"""The routes that OpenEnv's clients and its validator use."""

from aiohttp import web
from pydantic import Field

from scrimmage.services.gateway.bodies import BodyLimit, parse_json, query, read_body, reply
from scrimmage.services.gateway.context import context, listed_in
from scrimmage.services.gateway.openenv import mcp, responses, schemas
from scrimmage.services.gateway.openenv.session import Channel, OpenEnvSession
from scrimmage.services.gateway.openenv.socket import OpenEnvSocket
from scrimmage.services.gateway.routes.envs import env_id
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.runs import Name, Request

ROOT_ENV = "llm-control"
SESSION_HEADER = "Mcp-Session-Id"
VERSION_HEADER = "MCP-Protocol-Version"

routes = Routes()


class Attachment(Request):
    session_id: Name | None = None
    """An MCP session to attach to."""


class WhichSide(Request):
    side: int = Field(0, ge=0)


async def spec_of(request: web.Request) -> EnvSpec:
    return await context(request).catalogs.describe(EnvChoice(id=_env_of(request)))


@routes.add("GET", "/ws", query=Attachment, status=101, produces=())
async def socket(request: web.Request) -> web.StreamResponse:
    """OpenEnv's WebSocket."""
    gateway = context(request)
    handle = query(request, Attachment).session_id
    with listed_in(gateway.sockets):
        return await OpenEnvSocket(gateway, _env_of(request), handle).serve(request)


@routes.add("GET", "/metadata", response=responses.EnvMetadata)
async def metadata(request: web.Request) -> web.Response:
    """The environment's name, description and version."""
    spec = await spec_of(request)
    return reply(
        responses.EnvMetadata(name=spec.id, description=spec.description, version=spec.version)
    )


@routes.add("GET", "/schema", query=WhichSide, response=responses.EnvSchemas)
async def schema(request: web.Request) -> web.Response:
    """JSON Schemas of an action, an observation and the state."""
    index = query(request, WhichSide).side
    spec = await spec_of(request)
    if index >= len(spec.sides):
        message = f"{spec.id} has no side {index}: its last is {len(spec.sides) - 1}."
        raise ScrimmageError("unknown_side", message, 422)
    action = schemas.action_schema(spec, spec.sides[index])
    observation = schemas.observation_schema(spec, spec.sides[index])
    state = schemas.state_schema()
    return reply(responses.EnvSchemas(action=action, observation=observation, state=state))


@routes.add(
    "POST",
    "/mcp",
    body=mcp.JsonRpcRequest,
    response=responses.JsonRpcResponse | list[responses.JsonRpcResponse],
)
async def call(request: web.Request) -> web.Response:
    """MCP, as JSON-RPC 2.0. A call that fails has status 200 too. 2025-03-26 has batches."""
    session = OpenEnvSession(context(request), await spec_of(request), Channel.MCP)
    try:
        message = parse_json(await read_body(request, BodyLimit.of(None)))
    except ScrimmageError as error:
        return reply(mcp.failure(mcp.PARSE_ERROR, error))
    version = request.headers.get(VERSION_HEADER, mcp.BATCHING_VERSION)
    negotiates = isinstance(message, dict) and message.get("method") == "initialize"
    if version not in mcp.VERSIONS and not negotiates:
        cause = f"MCP {version!r:.60} is not served. The versions are {', '.join(mcp.VERSIONS)}."
        raise ScrimmageError("unknown_version", cause)
    if handle := request.headers.get(SESSION_HEADER):
        await session.attach(handle)  # 404 tells an MCP client to begin anew.
    if mcp.needs_no_answer(message):
        return web.Response(status=202)
    if isinstance(message, list):
        answered = await mcp.answer_batch(session, message, version)
    else:
        answered = await mcp.answer(session, message)
    response = reply(answered) if answered else web.Response(status=202)
    if session.handle:
        response.headers[SESSION_HEADER] = session.handle
    return response


@routes.add("DELETE", "/mcp", response=responses.McpSessionClosed)
async def close_mcp_session(request: web.Request) -> web.Response:
    """Close the MCP session that the header `Mcp-Session-Id` names."""
    session = OpenEnvSession(context(request), await spec_of(request), Channel.MCP)
    await session.attach(request.headers.get(SESSION_HEADER, ""))
    return reply(await mcp.close(session))


def _env_of(request: web.Request) -> str:
    return env_id(request) if "env" in request.match_info else ROOT_ENV
