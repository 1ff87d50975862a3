"""Deleting stored policies, and taking policies out of leagues."""

import math
from collections.abc import Mapping, Sequence

from aiohttp import web

from scrimmage.services.gateway import policy_uses
from scrimmage.services.gateway.bodies import body, plugins_of, query, reply
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.jobs.leagues import League
from scrimmage.shared.contracts.policies.records import StoredPolicy
from scrimmage.shared.contracts.requests.deletions import (
    DeletedPolicy,
    DeletionOptions,
    HoldRequest,
    KeptPolicy,
    LeaveLeague,
    PolicyDeletion,
)
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.store.policies import SHORTEST_ID_PREFIX

routes = Routes()

_HELD = "It was uploaded for a job that has not started yet, or a watch or a trainer uses it."


@routes.add("DELETE", "/v1/policies/{policy}", query=DeletionOptions, response=PolicyDeletion)
async def delete(request: web.Request) -> web.Response:
    """Delete a policy with its names. The jobs that it played in keep their results.

    It is refused while an unfinished job, a session, a league or a watch needs the policy.
    """
    gateway = context(request)
    wanted = query(request, DeletionOptions)
    given = request.match_info["policy"]
    policy = await gateway.policies.get(given)
    lost = await policy_uses.jobs_by_policy(gateway)
    for reason in (await policy_uses.needs(gateway, {policy.info.id})).values():
        raise ScrimmageError("policy_in_use", f"Cannot delete {given!r}. {reason}", 409)
    if await gateway.policies.is_held_by_client(policy.info.id):
        message = f"Cannot delete {given!r}. A watch or a trainer uses it. Stop that first."
        raise ScrimmageError("policy_in_use", message, 409)
    return await _delete(gateway, [policy], {}, lost, wanted)


@routes.add("POST", "/v1/policies/prune", body=DeletionOptions, response=PolicyDeletion)
async def prune(request: web.Request) -> web.Response:
    """Delete each policy that has no name, and that no unfinished job, session or league needs.

    A held policy is kept too. An upload holds it until a job starts with it, for up to a day.
    """
    gateway = context(request)
    wanted = await body(request, DeletionOptions)
    # Any hold since this moment counts, so a job or a name that comes meanwhile cannot be missed.
    began = await gateway.policies.now()
    stored = await gateway.policies.all()
    lost = await policy_uses.jobs_by_policy(gateway)
    named = set((await gateway.policies.names()).values())
    unnamed = {policy.info.id: policy for policy in stored if policy.info.id not in named}
    kept = dict.fromkeys(await gateway.policies.held(list(unnamed), began), _HELD)
    kept |= await policy_uses.needs(gateway, unnamed)
    unused = [policy for policy_id, policy in unnamed.items() if policy_id not in kept]
    return await _delete(gateway, unused, kept, lost, wanted, began)


@routes.add("POST", "/v1/policies/hold", body=HoldRequest, status=204)
async def hold(request: web.Request) -> web.Response:
    """Keep policies from being pruned for a while, as a client does between its jobs."""
    wanted = await body(request, HoldRequest)
    await context(request).policies.hold(wanted.policies, wanted.holder, wanted.seconds)
    return web.Response(status=204)


@routes.add("DELETE", "/v1/leagues/{name}/members/{policy}", status=204)
async def leave_league(request: web.Request) -> web.Response:
    """Take a policy out of a league, with its games. The other members are rated anew.

    It is named as in the league, or by its stored name or id. It leaves every side that it has.
    """
    gateway = context(request)
    league = await gateway.leagues.get(request.match_info["name"])
    policy_id = await _member(gateway, league, request.match_info["policy"])
    call = LeaveLeague(league.name, policy_id, plugins_of(request))
    await gateway.node.call_any(Role.grader, call)
    return web.Response(status=204)


async def _member(gateway: Context, league: League, given: str) -> str:
    """The id of the member's policy. A name in the league comes before a stored name."""
    members = await gateway.leagues.members(league)
    stored = (await gateway.policies.names()).get(given)
    prefix = given.ljust(SHORTEST_ID_PREFIX)  # A shorter one is padded, and so begins no id.
    for found in (
        {m.policy.key for m in members if m.name == given},
        {m.policy.key for m in members if m.policy.key in (given, stored)},
        {m.policy.key for m in members if m.name.endswith(f"/{given}")},
        {m.policy.key for m in members if m.policy.network and m.policy.id.startswith(prefix)},
    ):
        if len(found) > 1:
            message = f"{given!r} fits {len(found)} members of the league. Give the policy's id."
            raise ScrimmageError("invalid_request", message, 422)
        if found:
            return found.pop()
    near = suggest(given, [member.name for member in members])
    message = f"League {league.name!r} has no member {given!r}.{near}"
    raise ScrimmageError("unknown_policy", message, 404)


async def _delete(
    gateway: Context,
    policies: Sequence[StoredPolicy],
    kept: Mapping[str, str],
    played: policy_uses.JobsByPolicy,
    wanted: DeletionOptions,
    unheld_since: float = math.inf,
) -> web.Response:
    names = await gateway.policies.names()
    ids = [policy.info.id for policy in policies]
    if not wanted.dry_run:
        gone = set(await gateway.policies.delete(ids, unheld_since))
        kept = {**kept, **{policy_id: _HELD for policy_id in ids if policy_id not in gone}}
    deleted = [
        DeletedPolicy(
            id=policy.info.id,
            names=sorted(name for name in names if names[name] == policy.info.id),
            source=policy.source,
            size=policy.size,
        )
        for policy in policies
        if policy.info.id not in kept
    ]
    lost = {job.id: job for policy in deleted for job in played.get(policy.id, ())}
    return reply(
        PolicyDeletion(
            dry_run=wanted.dry_run,
            deleted=deleted,
            kept=[KeptPolicy(id=policy_id, reason=reason) for policy_id, reason in kept.items()],
            lost_replays=sorted(lost.values(), key=lambda job: job.created, reverse=True),
        )
    )
