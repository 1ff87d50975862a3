"""MCP: an environment as three tools, for OpenEnv's MCP client and for any other."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictInt, StrictStr

from scrimmage import __version__
from scrimmage.services.gateway.bodies import to_json, validate
from scrimmage.services.gateway.openenv import codec
from scrimmage.services.gateway.openenv.directory import Kind
from scrimmage.services.gateway.openenv.schemas import action_schema
from scrimmage.services.gateway.openenv.session import NewEpisode, OpenEnvSession, Way
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.requests import Name

VERSIONS = ("2025-06-18", "2025-03-26")
"""Of MCP, newest first."""
PARSE_ERROR, INVALID_REQUEST, UNKNOWN_METHOD = -32700, -32600, -32601
INVALID_PARAMS, SERVER_ERROR = -32602, -32000


class Params(BaseModel):
    model_config = ConfigDict(defer_build=True)

    session_id: Name | None = None
    name: str = ""
    arguments: dict[str, Any] | None = None
    protocolVersion: str = ""


class Call(BaseModel):
    """A JSON-RPC request. One without an `id` is a notification."""

    model_config = ConfigDict(defer_build=True)

    jsonrpc: Literal["2.0"]
    method: str
    params: Params | None = None
    id: StrictInt | StrictStr | None = None


async def answer(visit: OpenEnvSession, message: Any) -> dict[str, Any]:
    """The JSON-RPC response to `message`, in the MCP session that it names, or else in `visit`."""
    try:
        call = validate(Call, message)
    except ScrimmageError as error:
        return failure(INVALID_REQUEST, error)
    params = call.params or Params()
    try:
        if (handle := params.session_id) and handle != visit.handle:
            visit = OpenEnvSession(visit.gateway, visit.spec, Way.MCP)
            await visit.attach(handle)
        return {"jsonrpc": "2.0", "id": call.id, "result": await _run(visit, call.method, params)}
    except ScrimmageError as error:
        code = INVALID_PARAMS if error.status in (400, 404, 422) else SERVER_ERROR
        return failure(UNKNOWN_METHOD if error.code == "unknown_method" else code, error, call.id)


def failure(code: int, error: ScrimmageError, call_id: int | str | None = None) -> dict[str, Any]:
    fault = {"code": code, "message": error.message, "data": {"code": error.code}}
    return {"jsonrpc": "2.0", "id": call_id, "error": fault}


def tools(spec: EnvSpec) -> list[dict[str, Any]]:
    """OpenEnv reserves the names reset, step, state and close."""
    actions = [action_schema(spec, side) for side in spec.sides]
    action = actions[0] if all(a == actions[0] for a in actions) else {"anyOf": actions}
    described = {
        "new_episode": (f"Begin an episode. {spec.description}", NewEpisode.model_json_schema()),
        "observe": ("See the latest observation again. This changes nothing.", {"properties": {}}),
        "act": ("Play one action, and see the reward and the next observation.", action),
    }
    return [
        {"name": name, "description": description, "inputSchema": {"type": "object"} | schema}
        for name, (description, schema) in described.items()
    ]


async def call_tool(visit: OpenEnvSession, params: Params) -> dict[str, Any]:
    """The tool's result: as `data` for OpenEnv's client, and as MCP's two kinds of content."""
    arguments = params.arguments or {}
    match params.name:
        case "new_episode":
            position = await visit.reset(validate(NewEpisode, arguments))
        case "observe":
            position = await visit.position()
        case "act":
            position = await visit.step(arguments)
        case name:
            known = [tool["name"] for tool in tools(visit.spec)]
            advice = suggest(name, known) or f" The tools are {', '.join(known)}."
            raise ScrimmageError("unknown_tool", f"There is no tool {name!r:.60}.{advice}", 404)
    data = wire.jsonable(codec.result(visit.spec, position, is_reset=params.name != "act"))
    data["state"] = (await visit.standing(position)).state
    content = [{"type": "text", "text": to_json(data)}]
    return {"content": content, "structuredContent": data, "data": data, "isError": False}


async def close(visit: OpenEnvSession) -> dict[str, Any]:
    if not visit.handle:
        raise _no_session()
    await visit.leave()
    await visit.directory.forget(Kind.HANDLE, visit.handle)
    return {"session_id": visit.handle, "closed": True}


async def _run(visit: OpenEnvSession, method: str, params: Params) -> dict[str, Any]:
    match method:
        case "initialize":
            await visit.share()
            asked = params.protocolVersion
            return {
                "protocolVersion": asked if asked in VERSIONS else VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": f"Scrimmage: {visit.spec.id}", "version": __version__},
            }
        case "openenv/session/create":
            return {"session_id": await visit.share()}
        case "openenv/session/close":
            return await close(visit)
        case "ping":
            return {}
        case "tools/list":
            return {"tools": tools(visit.spec)}
        case "tools/call":
            if not (visit.handle or visit.way is Way.SOCKET):
                raise _no_session()
            return await call_tool(visit, params)
    message = f"There is no method {method!r:.60}. Try tools/list."
    raise ScrimmageError("unknown_method", message, 404)


def _no_session() -> ScrimmageError:
    message = "This needs a session_id: call openenv/session/create, or initialize, first."
    return ScrimmageError("invalid_request", message, 422)
