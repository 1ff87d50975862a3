"""Where stored policies have played, and what still needs them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from scrimmage.services.gateway.context import Context
from scrimmage.shared.contracts.policies.names import split_search
from scrimmage.shared.contracts.results.runs import JobListing
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.policies import SHORTEST_ID_PREFIX
from scrimmage.shared.store.sessions.listing import open_sessions

JobsByPolicy = Mapping[str, list[JobListing]]


async def jobs_by_policy(gateway: Context) -> JobsByPolicy:
    """For each policy's id, the jobs in which it has played."""
    found = defaultdict(list)
    async for job in gateway.jobs.newest(also=["played"]):
        if ids := await gateway.jobs.played(job):
            listed = job.listing()
            for policy_id in ids:
                found[policy_id].append(listed)
    return found


async def needs(gateway: Context, ids: Collection[str]) -> dict[str, str]:
    """Those of `ids` that cannot be deleted now, each with the cause and the cure."""
    names = await gateway.policies.names()
    found = {}
    for league in await gateway.leagues.all():
        for member in await gateway.leagues.members(league):
            found[member.policy.id] = (
                f"It is a member of league {league.name!r}. Take it out with "
                "`scrimmage leagues remove`."
            )
    async for session in open_sessions(gateway.node.store):
        cause = f"Session {session.id} plays it. Close that first."
        found |= {policy.id: cause for policy in session.plan.policies}
    async for job in gateway.jobs.unfinished():
        cause = f"The unfinished {job.kind} {job.id} needs it. Wait for that, or cancel it."
        used = [policy.id for policy in job.plan.policies] if job.plan else _named(job, ids, names)
        found |= dict.fromkeys(used, cause)
    return {policy_id: found[policy_id] for policy_id in ids if policy_id in found}


def _named(job: Job, ids: Collection[str], names: Mapping[str, str]) -> Iterator[str]:
    """The policies that a job without a plan may turn out to mean, whatever its kind."""
    for text in set(texts(job.request.model_dump())):
        if text in ids or text in names:
            yield names.get(text, text)
        elif len(text) >= SHORTEST_ID_PREFIX:
            yield from (policy_id for policy_id in ids if policy_id.startswith(text))


def texts(value: Any) -> Iterator[str]:
    """Every string in a request's fields, among which are the policies that it names.

    A policy that sets its own number of simulations is given without that number.
    """
    if isinstance(value, str):
        yield split_search(value)[0]
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)
