"""A run's life cycle, which every kind of job shares."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing
from importlib import import_module
from typing import Any, Literal

from aiohttp import web
from pydantic import Field

from scrimmage.services.gateway import events
from scrimmage.services.gateway.bodies import body, query, reply
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.presentation import rows
from scrimmage.services.gateway.presentation.waiting import job_document
from scrimmage.services.gateway.routing import IDEMPOTENCY_KEY, Routes, listing
from scrimmage.shared.admission import leagues, parents
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.parent_requests import ParentRequest
from scrimmage.shared.contracts.requests import JobRequest, Name, Request
from scrimmage.shared.contracts.results import EpisodeRow, JobDocument
from scrimmage.shared.store.jobs.records import Job, job_id_for, unknown_job
from scrimmage.shared.store.results import ResultLog
from scrimmage.shared.store.sessions.records import SessionRecord

ROW_FORMATS = {
    "jsonl": "application/x-ndjson; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
ROW_TYPES = [content_type.partition(";")[0] for content_type in ROW_FORMATS.values()]


class ListQuery(Request):
    limit: int = Field(50, ge=1, le=10_000)


class EventsQuery(Request):
    events: str = Field(
        ",".join(events.KINDS), pattern=r"^(episodes|summary|end)(,(episodes|summary|end))*$"
    )
    """Which of `episodes`, `summary` and `end` to send, joined by commas."""


class RowsQuery(Request):
    format: Literal["jsonl", "csv", "parquet"] | None = None
    """By default JSON Lines, unless the request accepts `text/csv`."""
    start: int = Field(0, ge=0, lt=2**62)
    limit: int | None = Field(None, ge=1, lt=2**62)
    player: Name | None = None
    """Only the episodes of the player with this name."""
    opponent: Name | None = None
    """Only those in which this one played too."""


def job_routes(path: str, model: type[JobRequest], document: type[JobDocument]) -> Routes:
    """The routes under `path` for one kind of job. Those that take an id serve any kind."""
    routes, name = Routes(), path.rpartition("/")[2]

    @routes.add("POST", path, body=model, response=document, status=202, headers=[IDEMPOTENCY_KEY])
    async def create(request: web.Request) -> web.Response:
        """Start a job.

        Posting the same body again with the same `Idempotency-Key` header starts no second one.
        """
        return await start(request, await body(request, model), path)

    @routes.add("GET", path, query=ListQuery, response=listing(name, document))
    async def list_(request: web.Request) -> web.Response:
        """List the jobs of this kind, newest first."""
        gateway, limit, found = context(request), query(request, ListQuery).limit, []
        async with aclosing(gateway.jobs.newest(model.kind)) as jobs:
            async for listed in jobs:
                if not listed.is_part and (job := await gateway.jobs.find(listed.id)):
                    found.append(job_document(gateway.node, job))
                if len(found) == limit:
                    break
        return reply({name: found})

    return Routes([*routes, *routes_by_id(path, document)])


def routes_by_id(path: str, document: Any) -> Routes:
    routes, one = Routes(), f"{path}/{{id}}"
    routes.add("GET", one, response=document)(show)
    routes.add("DELETE", one, status=204)(delete)
    routes.add("POST", f"{one}/cancel", response=document)(cancel)
    stream = {"produces": ["text/event-stream"], "headers": ["Last-Event-ID"]}
    routes.add("GET", f"{one}/results", query=EventsQuery, **stream)(results)
    table = {"produces": ROW_TYPES, "response": EpisodeRow}
    routes.add("GET", f"{one}/episodes", query=RowsQuery, **table)(episodes)
    return routes


async def start(request: web.Request, wanted: JobRequest, path: str) -> web.Response:
    """Admit and queue a job, and answer with its document, to be found under `path`."""
    gateway = context(request)
    key = request.headers.get(IDEMPOTENCY_KEY) or secrets.token_hex()
    wanted, weights = wanted.detached(job_id_for(key))
    plan = None
    try:
        if isinstance(wanted, ParentRequest):
            await parents.admit(gateway.admission, wanted)
        else:
            plan = await gateway.admission.admit(wanted)
    except Unavailable as error:
        if error.code != "no_worker":  # The grader admits it once an env worker has come.
            raise
    job = await gateway.jobs.create(wanted, plan, key, weights)
    if job.plan and leagues.must_enter(job, job.plan):
        try:
            await leagues.enter(gateway.admission.leagues, job, job.plan)
        except ScrimmageError as error:
            if not isinstance(error, Unavailable):  # The league has changed since admission.
                await gateway.jobs.cancel(job.id, delete=True)
                raise
    response = _document(request, job, 202)
    response.headers["Location"] = f"{path}/{job.id}"
    return response


async def job_of(request: web.Request) -> Job:
    return await context(request).jobs.get(request.match_info["id"])


async def show(request: web.Request) -> web.Response:
    """Its status and its results so far."""
    return _document(request, await job_of(request))


async def delete(request: web.Request) -> web.Response:
    """Stop it, and delete it with its episodes."""
    jobs, job_id = context(request).jobs, request.match_info["id"]
    if not await jobs.in_store(job_id):  # It can be deleted even if its files are lost.
        raise unknown_job(job_id)
    await jobs.cancel(job_id, delete=True)
    return web.Response(status=204)


async def cancel(request: web.Request) -> web.Response:
    """Stop it, keeping the episodes committed so far. One that has ended stays as it is."""
    await context(request).jobs.cancel((await job_of(request)).id)
    return await show(request)


async def results(request: web.Request) -> web.StreamResponse:
    """Its results, as server-sent events. `Last-Event-ID` resumes."""
    kinds = query(request, EventsQuery).events.split(",")
    return await events.stream(request, await job_of(request), kinds)


async def episodes(request: web.Request) -> web.StreamResponse:
    """Its committed episodes, a row each, in order."""
    return await send_rows(request, await job_of(request))


async def send_rows(request: web.Request, job: Job | SessionRecord) -> web.StreamResponse:
    wanted = query(request, RowsQuery)
    if isinstance(job, SessionRecord):
        wanted = wanted.model_copy(update={"start": max(wanted.start, job.first_row)})
    name = wanted.format or ("csv" if "text/csv" in request.headers.get("Accept", "") else "jsonl")
    response = web.StreamResponse(headers={"Content-Type": ROW_FORMATS[name]})
    # The headers wait for the first piece, so that an archive that is out of reach gives a 503.
    async for piece in _pieces(name, _tables(context(request).results, job, wanted)):
        await response.prepare(request)
        await response.write(piece)
    return response


async def _pieces(name: str, tables: AsyncIterator[dict[str, list[Any]]]) -> AsyncIterator[bytes]:
    if name == "parquet":
        parquet_rows = await asyncio.to_thread(import_module, f"{rows.__package__}.parquet_rows")
        async for piece in parquet_rows.pieces(tables):
            yield piece
        return
    lines, first = rows.csv_lines if name == "csv" else rows.json_lines, True
    async for table in tables:
        yield (await asyncio.to_thread(lines, table, first)).encode()
        first = False


async def _tables(
    log: ResultLog, job: Job | SessionRecord, wanted: RowsQuery
) -> AsyncIterator[dict[str, list[Any]]]:
    if (plan := job.plan) is None:
        return
    names = [name for name in (wanted.player, wanted.opponent) if name]
    players = [[i for i, p in enumerate(plan.players) if p.name == name] for name in names]
    metrics = rows.metric_names(job.summary)
    left = wanted.limit or job.episodes_done
    stop = job.episodes_done if names else min(job.episodes_done, wanted.start + left)
    async for shard in log.episodes(job.id, wanted.start, stop if all(players) else 0):
        skipped = max(wanted.start - shard.start, 0)
        places = rows.played_by(shard, players)[skipped:].nonzero()[0][:left]
        if len(places):
            low, high = shard.start + skipped + places[[0, -1]]
            table = rows.columns(shard, plan, low, high + 1, metrics)
            yield rows.only(table, (places - places[0]).tolist()) if names else table
        if not (left := left - len(places)):
            return


def _document(request: web.Request, job: Job, status: int = 200) -> web.Response:
    return reply(job_document(context(request).node, job), status)
