"""The life cycle that every kind of job shares."""

import secrets
from contextlib import aclosing
from typing import Any

from aiohttp import web
from pydantic import Field

from scrimmage.services.gateway import events, policy_uses
from scrimmage.services.gateway.bodies import body, query, reply
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.presentation.reports import ReportQuery
from scrimmage.services.gateway.presentation.waiting import job_document
from scrimmage.services.gateway.routes.episodes import ROW_TYPES, RowsQuery, send_rows
from scrimmage.services.gateway.routing import IDEMPOTENCY_KEY, Routes, listing
from scrimmage.shared.admission import parents
from scrimmage.shared.cluster import leagues
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.requests.parents import ParentRequest
from scrimmage.shared.contracts.requests.runs import JobRequest, Request
from scrimmage.shared.contracts.results.runs import EpisodeRow, JobDocument
from scrimmage.shared.store.jobs.records import Job, job_id_for, unknown_job

JOB = "/v1/jobs/{id}"


class ListQuery(Request):
    limit: int = Field(50, ge=1, le=10_000)


class EventsQuery(ReportQuery):
    events: str = Field(
        ",".join(events.KINDS), pattern=r"^(episodes|summary|end)(,(episodes|summary|end))*$"
    )
    """Which of `episodes`, `summary` and `end` to send, joined by commas."""


def job_routes(path: str, model: type[JobRequest], document: type[JobDocument]) -> Routes:
    """The two routes at `path`, which start and list one kind of job."""
    routes = Routes()
    name = path.rpartition("/")[2]

    @routes.add("POST", path, body=model, response=document, status=202, headers=[IDEMPOTENCY_KEY])
    async def create(request: web.Request) -> web.Response:
        """Start a job.

        Posting the same body again with the same `Idempotency-Key` header starts no second one.
        """
        return await start(request, await body(request, model))

    @routes.add("GET", path, query=ListQuery, response=listing(name, document))
    async def list_(request: web.Request) -> web.Response:
        """List the jobs of this kind, newest first."""
        gateway = context(request)
        limit = query(request, ListQuery).limit
        found = []
        async with aclosing(gateway.jobs.newest(model.kind)) as jobs:
            async for listed in jobs:
                if not listed.is_part and (job := await gateway.jobs.find(listed.id)):
                    found.append(job_document(gateway.node, job))
                if len(found) == limit:
                    break
        return reply({name: found})

    return routes


def routes_by_id(document: Any) -> Routes:
    """The routes of one job, whatever its kind. `document` is the type of any job's document."""
    routes = Routes()
    routes.add("GET", JOB, query=ReportQuery, response=document)(show)
    routes.add("DELETE", JOB, status=204)(delete)
    routes.add("POST", f"{JOB}/cancel", response=document)(cancel)
    stream = {
        "produces": ["text/event-stream"],
        "headers": ["Last-Event-ID"],
        "empty_reply": "The job has ended, and `Last-Event-ID` names its last event",
    }
    routes.add("GET", f"{JOB}/results", query=EventsQuery, **stream)(results)
    table = {"produces": ROW_TYPES, "response": EpisodeRow}
    routes.add("GET", f"{JOB}/episodes", query=RowsQuery, **table)(episodes)
    return routes


async def start(request: web.Request, wanted: JobRequest) -> web.Response:
    """Admit and queue a job, and answer with its document."""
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
    await gateway.policies.release_uploads(policy_uses.texts(wanted.model_dump()))
    if job.plan and leagues.must_enter(job, job.plan):
        try:
            await leagues.enter(gateway.leagues, job, job.plan)
        except ScrimmageError as error:
            if not isinstance(error, Unavailable):  # The league has changed since admission.
                await gateway.jobs.cancel(job.id, delete=True)
                raise
    response = reply(job_document(gateway.node, job), 202)
    response.headers["Location"] = JOB.format(id=job.id)
    return response


async def job_of(request: web.Request) -> Job:
    return await context(request).jobs.get(request.match_info["id"])


async def show(request: web.Request) -> web.Response:
    """Its status and its results so far."""
    document = job_document(context(request).node, await job_of(request))
    return reply(query(request, ReportQuery).applied_to(document))


async def delete(request: web.Request) -> web.Response:
    """Stop it, and delete it with its episodes."""
    jobs = context(request).jobs
    job_id = request.match_info["id"]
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
    wanted = query(request, EventsQuery)
    return await events.stream(request, await job_of(request), wanted.events.split(","), wanted)


async def episodes(request: web.Request) -> web.StreamResponse:
    """Its committed episodes, a row each, in order.

    Those of a comparison or a sweep are its runs' episodes, one run after another.
    """
    return await send_rows(request, await job_of(request))
