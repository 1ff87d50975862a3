"""The environments that the env workers have."""

from aiohttp import web

from scrimmage.services.gateway.bodies import parse_json, plugins_of, query, reply, validate
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.routing import Routes, listing
from scrimmage.shared.contracts.requests.runs import Name, PlayRequest, Request
from scrimmage.shared.contracts.results.services import EnvDocument, EnvListing

routes = Routes()


class EnvQuery(Request):
    task: Name | None = None
    env_args: str = "{}"
    """A JSON object."""
    wrap: str | None = None
    """Wrappers, as NAME or NAME(K=V,...), joined by commas."""


@routes.add("GET", "/v1/envs", response=listing("envs", EnvListing))
async def list_(request: web.Request) -> web.Response:
    """List the environments. `missing` names what must be installed before one can be played."""
    entries = await context(request).catalogs.entries()
    return reply({"envs": [entry.model_dump(mode="json") for entry in entries]})


@routes.add("GET", "/v1/envs/{env}", query=EnvQuery, response=EnvDocument)
async def show(request: web.Request) -> web.Response:
    """An environment's sides, spaces, bots and tasks. A `/` in its id is written `~`."""
    wanted = query(request, EnvQuery)
    fields = {"task": wanted.task, "env_args": parse_json(wanted.env_args, "env_args")}
    choice = validate(PlayRequest, {"env": env_id(request), "wrap": wanted.wrap, **fields}).choice
    spec = await context(request).catalogs.describe(choice, plugins_of(request))
    return reply(spec.model_dump(mode="json"))


def env_id(request: web.Request) -> str:
    return request.match_info["env"].replace("~", "/")
