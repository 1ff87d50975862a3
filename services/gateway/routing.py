"""Routes that describe themselves, and the OpenAPI document made from them."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

from pydantic import BaseModel, TypeAdapter

from scrimmage import __version__
from scrimmage.services.gateway.bodies import Handler
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.runs import Failure

JSON = "application/json"
FORM = "multipart/form-data"
REFERENCE = "#/components/schemas/{model}"
IDEMPOTENCY_KEY = "Idempotency-Key"


class Error(Document):
    error: Failure


@dataclass
class Route:
    method: str
    path: str
    handler: Handler
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    response: Any = None
    """The type of its JSON reply, or of a line of JSON Lines: usually a `Document`."""
    headers: Sequence[str] = ()
    """The optional request headers that it honours."""
    status: int = 200
    empty_reply: str = ""
    """When it answers 204 in place of `status`, if it ever does."""
    consumes: Sequence[str] = ()
    """The media types of a body that is not JSON."""
    produces: Sequence[str] = (JSON,)
    form_options: type[BaseModel] | None = None
    """The type of the JSON in the part `options`, where the body may be a form."""


class Routes(list[Route]):
    def add(self, method: str, path: str, **description: Any) -> Callable[[Handler], Handler]:
        """Register a handler. Its docstring, and the fields of `Route`, describe it."""

        def register(handler: Handler) -> Handler:
            self.append(Route(method, path, handler, **description))
            return handler

        return register


def listing(name: str, item: type[Document]) -> type[Document]:
    """The reply of a route that lists: an object whose one field, `name`, holds the items."""
    fields = {name: GenericAlias(list, item)}
    return type(f"{name.title()}List", (Document,), {"__annotations__": fields})


def openapi(routes: Sequence[Route]) -> dict[str, Any]:
    described = ((route.body, route.form_options, route.response) for route in routes)
    types = dict.fromkeys(kind for kinds in described for kind in kinds if kind)
    found, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in (*types, Error)],
        ref_template=REFERENCE,
    )
    schemas = {kind: {"schema": schema} for (kind, _), schema in found.items()}
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        operation = _operation(route, schemas.get(route.response, {}))
        if route.body:
            operation["requestBody"] = {"required": True, "content": {JSON: schemas[route.body]}}
        if route.form_options:
            form = operation["requestBody"]["content"][FORM]["schema"]
            form["properties"] = {"options": schemas[route.form_options]["schema"]}
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scrimmage", "version": __version__},
        "paths": paths,
        "security": [{"token": []}, {}],  # Needed only where the gateway has one.
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, response: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    success: dict[str, Any] = {"description": "Success"}
    if route.status != 204:
        success["content"] = {kind: response if "json" in kind else {} for kind in route.produces}
    error = {JSON: {"schema": {"$ref": "#/components/schemas/Error"}}}
    operation: dict[str, Any] = {
        "summary": summary,
        "description": description,
        "parameters": list(_parameters(route)),
        "responses": {
            str(route.status): success,
            "default": {"description": "An error", "content": error},
        },
    }
    if route.empty_reply:
        operation["responses"]["204"] = {"description": route.empty_reply}
    if route.consumes:
        schemas = {"application/octet-stream": {"type": "string", "format": "binary"}}
        content = {
            kind: {"schema": schemas.get(kind, {"type": "object"})} for kind in route.consumes
        }
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _parameters(route: Route) -> Iterable[dict[str, Any]]:
    for name in re.findall(r"{(\w+)}", route.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for name in route.headers:
        yield {"name": name, "in": "header", "required": False, "schema": {"type": "string"}}
    schema = route.query.model_json_schema(ref_template=REFERENCE) if route.query else {}
    for name, field in schema.get("properties", {}).items():
        required = name in schema.get("required", ())
        yield {"name": name, "in": "query", "required": required, "schema": field}
