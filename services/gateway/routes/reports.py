"""A result as one HTML file to send, and what that file says about repeating the job."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from aiohttp import web

from scrimmage.services.gateway.bodies import reply
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.presentation.waiting import job_document
from scrimmage.services.gateway.routes.jobs import JOB, job_of
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.records import StoredPolicy
from scrimmage.shared.reports.provenance import CheckpointFile, Provenance, client_call, network_ids
from scrimmage.shared.reports.standalone import CONTENT_POLICY, standalone_html
from scrimmage.shared.store.jobs.records import Job

HTML = "text/html"
routes = Routes()


@routes.add("GET", f"{JOB}/report", produces=[HTML])
async def report(request: web.Request) -> web.Response:
    """Its results so far, as one HTML file that opens with no server and holds no secret."""
    gateway = context(request)
    job = await job_of(request)
    document = job_document(gateway.node, job)
    return await report_file(document, await _provenance(gateway, job), f"{job.kind}-{job.id}")


@routes.add("GET", f"{JOB}/provenance", response=Provenance)
async def provenance(request: web.Request) -> web.Response:
    """The Python call that repeats it, and the files that its policies were first read from."""
    return reply(asdict(await _provenance(context(request), await job_of(request))))


async def report_file(
    document: Mapping[str, Any], provenance: Provenance, name: str
) -> web.Response:
    page = await asyncio.to_thread(standalone_html, document, provenance)
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.html"',
        "Content-Security-Policy": CONTENT_POLICY,
    }
    return web.Response(text=page, content_type=HTML, headers=headers)


async def checkpoint_files(gateway: Context, *documents: Any) -> list[CheckpointFile]:
    return [*map(_file, await _stored_policies(gateway, *documents))]


async def _stored_policies(gateway: Context, *documents: Any) -> list[StoredPolicy]:
    """The policies that `documents` name, unless those have been deleted."""
    policies = []
    for policy_id in network_ids(*documents):
        with suppress(ScrimmageError):
            policies.append(await gateway.policies.get(policy_id))
    return policies


def _file(policy: StoredPolicy) -> CheckpointFile:
    return CheckpointFile(policy.info.id, policy.source, policy.sha256)


async def _provenance(gateway: Context, job: Job) -> Provenance:
    """A policy that was read with options keeps its id, since its file alone may play otherwise."""
    fields = job.request.model_dump(mode="json", exclude_defaults=True, exclude={"weights"})
    policies = await _stored_policies(gateway, fields, job.document())
    plain = [_file(policy) for policy in policies if not policy.read_with]
    comments = [
        f"# {policy.info.id} is {policy.source!r}, read with {policy.read_with}"
        for policy in policies
        if policy.read_with
    ]
    command = "\n".join([client_call(job.kind, fields, plain), *comments])
    return Provenance(command, [*map(_file, policies)])
