"""Reading requests and writing replies: strict JSON both ways, and errors that name their cause."""

import json
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from scrimmage.shared.errors import ScrimmageError, suggest
from scrimmage.shared.settings import MB, settings

log = logging.getLogger(__name__)
Model = TypeVar("Model", bound=BaseModel)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def reply(value: Any, status: int = 200) -> web.Response:
    return web.json_response(value, status=status, dumps=to_json)


def parse_json(text: bytes | str) -> Any:
    """Only what can be stored and sent on: finite numbers, valid text, bounded nesting."""
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
        _check_json(value, settings().max_nesting)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ScrimmageError("malformed_json", f"The body is not valid JSON: {cause}.") from None
    return value


def validate(model: type[Model], value: Any) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        faults = dict.fromkeys(_explain(model, fault) for fault in error.errors()[:3])
        raise ScrimmageError("invalid_request", " ".join(faults), 422) from None


async def body(request: web.Request, model: type[Model]) -> Model:
    """The request's JSON as a `model`. An empty body stands for `{}`."""
    if (request.content_length or 0) > (limit := settings().max_body_bytes):
        raise too_large("The body", limit)
    return validate(model, parse_json(await request.read() or b"{}"))


def query(request: web.Request, model: type[Model]) -> Model:
    return validate(model, dict(request.query))


def too_large(what: str, limit: int) -> ScrimmageError:
    return ScrimmageError("too_large", f"{what} is over the limit of {limit / MB:g} MB.", 413)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    allowed = None
    try:
        return await handler(request)
    except ScrimmageError as error:
        failure = error
    except web.HTTPRequestEntityTooLarge:
        failure = too_large("The body", settings().max_body_bytes)
    except web.HTTPClientError as error:
        message = (
            f"{error.reason}: {request.method} {request.path}. /openapi.json lists the routes."
        )
        failure = ScrimmageError(error.reason.lower().replace(" ", "_"), message, error.status)
        allowed = error.headers.get("Allow")
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("%s %s failed", request.method, request.path)
        failure = ScrimmageError("internal", "The gateway failed. Its log has the traceback.", 500)
    if request.writer.output_size:
        # A stream has begun, so only a broken connection can say that it is incomplete.
        if request.transport:
            request.transport.abort()
        return web.Response()
    response = reply({"error": failure.to_json()}, failure.status)
    if allowed:
        response.headers["Allow"] = allowed
    return response


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _check_json(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth == 0:
            raise ValueError(f"it is nested more than {settings().max_nesting} deep")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_json(item, depth - 1)
    elif isinstance(value, str):
        value.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is too large")
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("an integer does not fit in 64 bits")


def _explain(model: type[BaseModel], fault: Any) -> str:
    # The members of a union appear in a fault's path by their types' names.
    path = [str(part) for part in fault["loc"] if str(part).isidentifier() or isinstance(part, int)]
    where = ".".join(part for part in path if not part[0].isupper() or part == path[-1])
    if fault["type"] == "extra_forbidden":
        name = str(fault["loc"][-1])
        return f"Unknown field {name!r}.{suggest(name, model.model_fields)}"
    if fault["type"] == "missing":
        return f"The field {where!r} is required."
    if fault["type"] == "model_type" and not fault["loc"]:
        return "The body must be a JSON object."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{where}: {message}." if where else f"{message[0].upper()}{message[1:]}."
