"""Reading requests and writing replies: strict JSON both ways, and errors that name their cause."""

import io
import json
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from aiohttp import web
from pydantic import BaseModel

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.deletions import DeletionOptions
from scrimmage.shared.contracts.requests.populations import PopulationRequest
from scrimmage.shared.contracts.requests.runs import PLUGINS_HEADER
from scrimmage.shared.contracts.requests.sessions import ResetRequest, StepRequest
from scrimmage.shared.contracts.requests.validation import validated
from scrimmage.shared.runtime.settings import MB, settings

log = logging.getLogger(__name__)
Model = TypeVar("Model", bound=BaseModel)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
SURELY_SMALL_BYTES = 50_000
MAX_CONTAINERS = 250_000
_LISTS = ("events", "render")
"""Query parameters that hold values joined by commas, and so may also be repeated."""


class BodyLimit(NamedTuple):
    """JSON may take fifty times its size once it is parsed, so its values are limited too."""

    size: int
    values: int

    @staticmethod
    def of(model: type[BaseModel] | None) -> "BodyLimit":
        """The limit for one kind of request. Only those that carry arrays get the whole setting."""
        most = settings().max_body_bytes
        if model in (PopulationRequest, StepRequest):
            return BodyLimit(most, most // 8)
        if model in (ResetRequest, DeletionOptions):
            return BodyLimit(min(most, MB), 50_000)
        return BodyLimit(min(most, 8 * MB), 250_000)


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def reply(value: Any, status: int = 200) -> web.Response:
    return web.json_response(value, status=status, dumps=to_json)


def parse_json(text: bytes | str, what: str = "The body", limit: BodyLimit | None = None) -> Any:
    """Only what can be stored and sent on: finite numbers, valid text, bounded nesting."""
    if len(text) > SURELY_SMALL_BYTES:
        _check_size(text, what, limit or BodyLimit.of(None))
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
        _check_json(value, settings().max_nesting)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ScrimmageError("malformed_json", f"{what} is not valid JSON: {cause}.") from None
    return value


def validate(model: type[Model], value: Any) -> Model:
    return validated(model, value, settings())


async def body(request: web.Request, model: type[Model]) -> Model:
    """The request's JSON as a `model`. An empty body stands for `{}`."""
    limit = BodyLimit.of(model)
    value = parse_json(await read_body(request, limit) or b"{}", limit=limit)
    if "plugins" in model.model_fields and isinstance(value, dict):
        value.setdefault("plugins", plugins_of(request))
    return validate(model, value)


async def read_body(request: web.Request, limit: BodyLimit) -> bytes:
    """The request's body. One that is too large is refused as soon as that is known."""
    whole = io.BytesIO()
    while max(request.content_length or 0, whole.tell()) <= limit.size:
        if not (chunk := await request.content.read(MB)):
            return whole.getvalue()
        whole.write(chunk)
    raise too_large("The body", limit.size)


def plugins_of(request: web.Request) -> list[str]:
    return request.headers.get(PLUGINS_HEADER, "").replace(",", " ").split()


def query(request: web.Request, model: type[Model]) -> Model:
    given = {name: request.query.getall(name) for name in request.query}
    for name, values in given.items():
        if len(values) > 1 and name not in _LISTS:
            raise ScrimmageError("invalid_request", f"Give {name!r:.100} only once.", 422)
    return validate(model, {name: ",".join(values) for name, values in given.items()})


def too_large(what: str, limit: int) -> ScrimmageError:
    return ScrimmageError("too_large", f"{what} is over the limit of {limit / MB:g} MB.", 413)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    allowed = None
    try:
        return await handler(request)
    except ScrimmageError as error:
        failure = error
    except web.RequestPayloadError:
        message = "The body cannot be read: it is cut short, or not encoded as its headers say."
        failure = ScrimmageError("malformed_body", message)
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
    # A browser would keep a 410 for ever, even once the deleted policy is stored again.
    response.headers["Cache-Control"] = "no-store"
    if allowed:
        response.headers["Allow"] = allowed
    return response


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _check_size(text: bytes | str, what: str, limit: BodyLimit) -> None:
    """Refuse JSON that is too large. It counts commas and brackets, and so needs no parsing."""
    if len(text) > limit.size:
        raise too_large(what, limit.size)
    marks: Any = ",[{" if isinstance(text, str) else b",[{"
    commas, lists, objects = map(text.count, marks)
    for count, most, name in [
        (commas, limit.values, "values"),
        (lists + objects, MAX_CONTAINERS, "lists and objects"),
    ]:
        if count > most:
            raise ScrimmageError("too_large", f"{what} has over {most:,} {name}, the limit.", 413)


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
