"""Jobs of every kind: their list, and the routes that need only an id."""

from collections.abc import Sequence
from contextlib import aclosing
from functools import reduce
from operator import or_

from aiohttp import web
from pydantic import Field

from scrimmage.services.gateway.bodies import query, reply
from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.routes.jobs import JOB, ListQuery, job_of, routes_by_id
from scrimmage.services.gateway.routing import Route, Routes
from scrimmage.shared.contracts.jobs.kinds import JobKind, JobStatus
from scrimmage.shared.contracts.requests.parents import SEVERAL_ENVS, ComparisonRequest
from scrimmage.shared.contracts.requests.runs import Name
from scrimmage.shared.contracts.results.runs import JobListing, JobPage, JobSettings

NOT_OPTIONS = {"policies", "scores", "skipped", "unmatched", "weights"}


class JobsQuery(ListQuery):
    kind: JobKind | None = None
    status: JobStatus | None = None
    env: Name | None = None
    """Only those with an environment whose id holds this text, in upper or lower case."""
    name: Name | None = None
    """Only those that have each of these words in their name, or elsewhere in their listing."""
    policy: Name | None = None
    """Only those in which this stored policy has played, by its name or id."""
    before: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The `next` of the page before."""

    def matches(self, job: JobListing) -> bool:
        if self.status not in (None, job.status):
            return False
        shown = " ".join([job.name or "", job.env, job.kind, job.status, *job.policies]).casefold()
        return all(word in shown or word == job.id for word in (self.name or "").casefold().split())


def routes(others: Sequence[Route]) -> Routes:
    """A job's document is one of those with which the `others` accept a job."""
    documents = reduce(or_, (route.response for route in others if route.status == 202))
    found = routes_by_id(documents)
    found.add("GET", "/v1/jobs", query=JobsQuery, response=JobPage)(list_)
    found.add("GET", f"{JOB}/settings", response=JobSettings)(settings)
    return found


async def list_(request: web.Request) -> web.Response:
    """List jobs of every kind, newest first, without their results."""
    wanted = query(request, JobsQuery)
    found: list[JobListing] = []
    last = None
    gateway = context(request)
    also = ["played"] if wanted.policy else []
    policy_id = wanted.policy and (await gateway.policies.get(wanted.policy)).info.id
    async with aclosing(gateway.jobs.newest(wanted.kind, wanted.before, also)) as jobs:
        async for job in jobs:
            if not wanted.matches(listed := job.listing()) or (job.is_part and not policy_id):
                continue
            if wanted.env and not await _has_env(request, listed, wanted.env):
                continue
            if not policy_id or policy_id in await gateway.jobs.played(job):
                if len(found) == wanted.limit:
                    return reply(JobPage(jobs=found, next=last))
                found.append(listed)
                last = job.fields["created"].decode()
    return reply(JobPage(jobs=found, next=None))


async def _has_env(request: web.Request, listed: JobListing, text: str) -> bool:
    envs = {listed.env}
    if listed.env == SEVERAL_ENVS:
        job = await context(request).jobs.find(listed.id)
        if job and isinstance(job.request, ComparisonRequest):
            envs = job.request.envs()
    return any(text.casefold() in env.casefold() for env in envs)


async def settings(request: web.Request) -> web.Response:
    """The options that it was started with, defaults included. Its results name its players."""
    wanted = (await job_of(request)).request
    return reply(JobSettings(settings=wanted.model_dump(mode="json", exclude=NOT_OPTIONS)))
