"""MCP: an environment as three tools, for OpenEnv's MCP client and for any other."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictInt, StrictStr

from scrimmage import __version__
from scrimmage.services.gateway.bodies import to_json, validate
from scrimmage.services.gateway.openenv import codec
from scrimmage.services.gateway.openenv.schemas import action_schema
from scrimmage.services.gateway.openenv.session import Channel, NewEpisode, OpenEnvSession
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.requests.runs import Name
from scrimmage.shared.store.sessions.openenv import NameKind

VERSIONS = ("2025-06-18", "2025-03-26")
"""The versions of MCP that are served, newest first."""
BATCHING_VERSION = "2025-03-26"
"""The one version that has batches. A request that names no version is taken to be of this."""
MAX_BATCH = 100
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
SERVER_ERROR = -32000


class Params(BaseModel):
    model_config = ConfigDict(defer_build=True)

    session_id: Name | None = None
    name: str = ""
    arguments: dict[str, Any] | None = None
    protocolVersion: str = ""


class JsonRpcRequest(BaseModel):
    """A JSON-RPC request. One without an `id` is a notification."""

    model_config = ConfigDict(defer_build=True)

    jsonrpc: Literal["2.0"]
    method: str
    params: Params | None = None
    id: StrictInt | StrictStr | None = None


async def answer_batch(
    session: OpenEnvSession, messages: list[Any], version: str
) -> list[dict[str, Any]] | dict[str, Any]:
    """The responses to a batch's requests, which are run in order, or why it is refused."""
    calls = [message for message in messages if isinstance(message, dict) and "method" in message]
    if version != BATCHING_VERSION:
        cause = f"MCP {version} has no batches. Send one message at a time."
    elif not 1 <= len(messages) <= MAX_BATCH:
        cause = f"A batch has from 1 to {MAX_BATCH} messages."
    elif any(call["method"] == "initialize" for call in calls):
        cause = "initialize must not be part of a batch."
    else:
        asked = [message for message in messages if not needs_no_answer(message)]
        answers = [(message, await answer(session, message)) for message in asked]
        return [given for message, given in answers if message not in calls or "id" in message]
    return failure(INVALID_REQUEST, ScrimmageError("invalid_request", cause))


def needs_no_answer(message: Any) -> bool:
    """Whether it is a notification, or a response."""
    if not isinstance(message, dict):
        return False
    is_response = "method" not in message and ("result" in message or "error" in message)
    return is_response or str(message.get("method")).startswith("notifications/")


async def answer(session: OpenEnvSession, message: Any) -> dict[str, Any]:
    """The JSON-RPC response to `message`, in the MCP session that it names, or in `session`."""
    try:
        call = validate(JsonRpcRequest, message)
    except ScrimmageError as error:
        return failure(INVALID_REQUEST, error)
    params = call.params or Params()
    try:
        if (handle := params.session_id) and handle != session.handle:
            session = OpenEnvSession(session.gateway, session.spec, Channel.MCP)
            await session.attach(handle)
        return {"jsonrpc": "2.0", "id": call.id, "result": await _run(session, call.method, params)}
    except ScrimmageError as error:
        code = INVALID_PARAMS if error.status in (400, 404, 422) else SERVER_ERROR
        return failure(UNKNOWN_METHOD if error.code == "unknown_method" else code, error, call.id)


def failure(code: int, error: ScrimmageError, call_id: int | str | None = None) -> dict[str, Any]:
    fault = {"code": code, "message": error.message, "data": {"code": error.code}}
    return {"jsonrpc": "2.0", "id": call_id, "error": fault}


def tools(spec: EnvSpec) -> list[dict[str, Any]]:
    """The MCP tools. They avoid the names reset, step, state and close, which OpenEnv reserves."""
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


async def call_tool(session: OpenEnvSession, params: Params) -> dict[str, Any]:
    """The tool's result: as `data` for OpenEnv's client, and as MCP's two kinds of content."""
    arguments = params.arguments or {}
    match params.name:
        case "new_episode":
            time_step = await session.reset(validate(NewEpisode, arguments))
        case "observe":
            time_step = await session.time_step()
        case "act":
            time_step = await session.step(arguments)
        case name:
            known = [tool["name"] for tool in tools(session.spec)]
            advice = suggest(name, known) or f" The tools are {', '.join(known)}."
            raise ScrimmageError("unknown_tool", f"There is no tool {name!r:.60}.{advice}", 404)
    data = wire.jsonable(codec.result(session.spec, time_step, is_reset=params.name != "act"))
    data["state"] = (await session.progress(time_step)).state
    content = [{"type": "text", "text": to_json(data)}]
    return {"content": content, "structuredContent": data, "data": data, "isError": False}


async def close(session: OpenEnvSession) -> dict[str, Any]:
    if not session.handle:
        raise _no_session()
    await session.close()
    await session.directory.forget(NameKind.HANDLE, session.handle)
    return {"session_id": session.handle, "closed": True}


async def _run(session: OpenEnvSession, method: str, params: Params) -> dict[str, Any]:
    match method:
        case "initialize":
            await session.share()
            asked = params.protocolVersion
            return {
                "protocolVersion": asked if asked in VERSIONS else VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": f"Scrimmage: {session.spec.id}", "version": __version__},
            }
        case "openenv/session/create":
            return {"session_id": await session.share()}
        case "openenv/session/close":
            return await close(session)
        case "ping":
            return {}
        case "tools/list":
            return {"tools": tools(session.spec)}
        case "tools/call":
            if not (session.handle or session.channel is Channel.SOCKET):
                raise _no_session()
            if params.session_id or session.channel is Channel.SOCKET:
                # These are OpenEnv's ways to call. Its client would take `isError` for a success.
                return await call_tool(session, params)
            return await _result_or_failure(session, params)
    message = f"There is no method {method!r:.60}. Try tools/list."
    raise ScrimmageError("unknown_method", message, 404)


async def _result_or_failure(session: OpenEnvSession, params: Params) -> dict[str, Any]:
    """A tool's own failure is a result, so that the model which called it can read it."""
    try:
        return await call_tool(session, params)
    except ScrimmageError as error:
        if error.code in ("unknown_tool", "unknown_session"):
            raise
        content = [{"type": "text", "text": error.message}]
        return {
            "content": content,
            "structuredContent": {"error": error.to_json()},
            "isError": True,
        }


def _no_session() -> ScrimmageError:
    message = "This needs a session_id: call openenv/session/create, or initialize, first."
    return ScrimmageError("invalid_request", message, 422)
