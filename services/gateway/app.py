"""The gateway role: every route, on one socket."""

import logging
import socket
from functools import cache

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from scrimmage.services.gateway.access import guard
from scrimmage.services.gateway.bodies import errors_as_json, reply
from scrimmage.services.gateway.context import CONTEXT, Context
from scrimmage.services.gateway.durability import flush_before_reply
from scrimmage.services.gateway.page import add_page
from scrimmage.services.gateway.routes import (
    comparisons,
    deletions,
    envs,
    exploits,
    folders,
    job_list,
    openenv,
    policies,
    ratings,
    replays,
    reports,
    sessions,
    status,
    trajectories,
)
from scrimmage.services.gateway.routes.jobs import JOB, job_routes
from scrimmage.services.gateway.routing import JSON, Route, openapi
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.requests.populations import PopulationRequest
from scrimmage.shared.contracts.requests.runs import RunRequest
from scrimmage.shared.contracts.results.runs import PopulationDocument, RunDocument
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store.disk import StoreDisk

ROUTES: list[Route] = [
    *job_routes("/v1/runs", RunRequest, RunDocument),
    *ratings.routes,
    *comparisons.routes,
    *exploits.routes,
    *replays.routes,
    *reports.routes,
    *sessions.routes,
    *job_routes("/v1/populations", PopulationRequest, PopulationDocument),
    *trajectories.routes,
    *policies.routes,
    *folders.routes,
    *deletions.routes,
    *envs.routes,
    *openenv.routes,
    *status.routes,
]
ROUTES += job_list.routes(ROUTES)
MAX_URL_BYTES = 2**17
"""Room for two of the longest names, percent-encoded."""


class Gateway:
    def __init__(
        self, node: Node, listener: socket.socket, token: str | None, serves_everyone: bool
    ) -> None:
        self._context = Context(node)
        self._listener = listener
        self._middlewares = [errors_as_json, guard(token, serves_everyone)]
        if folder := settings().store_folder:
            self._middlewares.append(flush_before_reply(StoreDisk(node.store, folder)))

    async def serve(self) -> None:
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        runner = web.AppRunner(
            self._application(), access_log=None, shutdown_timeout=1, max_line_size=MAX_URL_BYTES
        )
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener).start()
            await self._context.notifier.serve()
        finally:
            for handler in self._context.subscribers | self._context.sockets:
                handler.cancel()
            await runner.cleanup()

    def _application(self) -> web.Application:
        app = web.Application(
            middlewares=self._middlewares,
            client_max_size=settings().max_body_bytes,
        )
        app[CONTEXT] = self._context
        app.router.add_get("/openapi.json", _describe)
        add_page(app.router)
        for route in ROUTES:
            for path in _spellings(route.path):
                app.router.add_route(route.method, path, route.handler)
                if route.method == "GET" and route.produces == (JSON,):  # As health probes may ask.
                    app.router.add_head(path, route.handler)
        return app


def _spellings(path: str) -> list[str]:
    """A job's routes also answer under the path at which jobs are started, as `/v1/runs/{id}`."""
    if not path.startswith(JOB):
        return [path]
    return [path, *(path.replace("/jobs/", f"/{kind}s/") for kind in JobKind)]


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Whether to keep a log record: not for a client that hung up or sent a bad request.

    aiohttp quotes a bad request in its log, and the request may hold the token.
    """
    error = record.exc_info and record.exc_info[1]
    return not isinstance(
        error, HttpProcessingError | web.RequestPayloadError | ConnectionResetError
    )


async def _describe(request: web.Request) -> web.Response:
    return reply(_openapi())


@cache
def _openapi() -> dict[str, object]:
    return openapi(ROUTES)
