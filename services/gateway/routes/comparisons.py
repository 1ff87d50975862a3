"""Comparisons and sweeps, with their tables and plots as files."""

import asyncio
from typing import Any, Literal

from aiohttp import web

from scrimmage.services.gateway.bodies import query
from scrimmage.services.gateway.routes.jobs import JOB, job_of, job_routes
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.comparisons import plots, tables
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobStatus
from scrimmage.shared.contracts.requests.parents import (
    ComparisonRequest,
    ParentRequest,
    SweepRequest,
)
from scrimmage.shared.contracts.requests.runs import Request
from scrimmage.shared.contracts.results.parents import ComparisonDocument, SweepDocument

routes = Routes(job_routes("/v1/comparisons", ComparisonRequest, ComparisonDocument))
routes += job_routes("/v1/sweeps", SweepRequest, SweepDocument)

_TABLE_TYPES = [kind for suffix, kind in tables.MEDIA_TYPES.items() if suffix != "json"]
_drawing = asyncio.Lock()
"""matplotlib draws one figure at a time."""


class TableQuery(Request):
    format: Literal["md", "tex", "csv", "parquet"] = "md"
    """Markdown and LaTeX are for reading; CSV and Parquet have a row for each figure."""


class PlotQuery(Request):
    format: Literal["png", "svg", "pdf"] = "png"
    """The kind of image."""
    panel: Literal["intervals", "profiles", "curves"] | None = None
    """One of a comparison's plots. By default, all that it has."""


@routes.add("GET", f"{JOB}/table", query=TableQuery, produces=_TABLE_TYPES)
async def table(request: web.Request) -> web.Response:
    """A comparison's or a sweep's tables, once it is done."""
    suffix = query(request, TableQuery).format
    document = await _done(request)
    data = await asyncio.to_thread(tables.export, document, suffix)
    return _file(document, data, suffix, tables.MEDIA_TYPES[suffix])


@routes.add("GET", f"{JOB}/plot", query=PlotQuery, produces=[*plots.IMAGE_TYPES.values()])
async def plot(request: web.Request) -> web.Response:
    """A comparison's or a sweep's plots, once it is done. The gateway needs the `plot` extra."""
    wanted = query(request, PlotQuery)
    document = await _done(request)
    async with _drawing:
        figure = await asyncio.to_thread(plots.draw, document, wanted.panel)
        data = await asyncio.to_thread(plots.image, figure, wanted.format)
    return _file(document, data, wanted.format, plots.IMAGE_TYPES[wanted.format])


async def _done(request: web.Request) -> dict[str, Any]:
    job = await job_of(request)
    if not isinstance(job.request, ParentRequest):
        raise ScrimmageError(
            "wrong_kind", f"{job.id} is a {job.kind}, which has no such file.", 404
        )
    if job.status is not JobStatus.DONE:
        raise ScrimmageError("not_done", f"This {job.kind} is {job.status}, not done.", 409)
    return job.document()


def _file(document: dict[str, Any], data: bytes, suffix: str, media_type: str) -> web.Response:
    name = f"{document['kind']}-{document['id']}.{suffix}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    charset = "utf-8" if media_type.startswith("text/") else None
    return web.Response(body=data, content_type=media_type, charset=charset, headers=headers)
