"""Every environment as an OpenEnv server under `/envs/{env}`, and `llm-control` at the root too."""

from dataclasses import replace
from functools import cache
from typing import Any

from aiohttp import web

from scrimmage.services.gateway.bodies import reply
from scrimmage.services.gateway.openenv import protocol, tasks
from scrimmage.services.gateway.routing import Routes, openapi
from scrimmage.shared.contracts.results.services import Health

PREFIX = "/envs/{env}"
_AT_ROOT = [*protocol.routes, *tasks.routes]
_env_routes = Routes(_AT_ROOT)


@_env_routes.add("GET", "/health", response=Health)
async def health(request: web.Request) -> web.Response:
    """Whether this gateway reaches the store, and a worker has the environment."""
    await protocol.spec_of(request)
    return reply(Health(status="healthy"))


@_env_routes.add("GET", "/openapi.json", response=dict[str, Any])
async def describe(request: web.Request) -> web.Response:
    """This environment's routes, as if they were a server's only ones."""
    await protocol.spec_of(request)
    server = request.rel_url.raw_path.removesuffix("/openapi.json")
    return reply(_openapi() | {"servers": [{"url": server}]})


@cache
def _openapi() -> dict[str, Any]:
    return openapi(_env_routes)


routes = Routes([*_AT_ROOT, *(replace(route, path=PREFIX + route.path) for route in _env_routes)])
