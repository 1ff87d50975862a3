"""Rankings, duels and leagues."""

import asyncio
from typing import Any

from aiohttp import web

from scrimmage.services.gateway.bodies import body, query, reply, validate
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.presentation.reports import ReportQuery
from scrimmage.services.gateway.routes.jobs import job_routes, start
from scrimmage.services.gateway.routes.reports import HTML, checkpoint_files, report_file
from scrimmage.services.gateway.routing import IDEMPOTENCY_KEY, Routes, listing
from scrimmage.shared.admission import rosters
from scrimmage.shared.contracts import migrations
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.leagues import League
from scrimmage.shared.contracts.messages.calls import RateLeague
from scrimmage.shared.contracts.requests.ratings import (
    DuelRequest,
    LeagueRequest,
    MembersRequest,
    RankingRequest,
)
from scrimmage.shared.contracts.results.ratings import (
    DuelDocument,
    LeagueDocument,
    LeagueListing,
    RankingDocument,
)
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.reports.provenance import Provenance, python_call

LEAGUE = "/v1/leagues/{name}"
NO_STANDINGS: dict[str, Any] = {"games": 0, "first_side_elo": None, "players": [], "cycles": []}

routes = Routes(
    [
        *job_routes("/v1/rankings", RankingRequest, RankingDocument),
        *job_routes("/v1/duels", DuelRequest, DuelDocument),
    ]
)


@routes.add("POST", "/v1/leagues", body=LeagueRequest, response=LeagueDocument, status=201)
async def create(request: web.Request) -> web.Response:
    """Start an empty league. If there is one of this name with the same settings, it stays."""
    gateway = context(request)
    wanted = await body(request, LeagueRequest)
    rules = await rosters.league_rules(gateway.admission, wanted)
    league = await gateway.leagues.ensure(wanted.name, rules)
    return reply(await _document(gateway, league), 201)


@routes.add("GET", "/v1/leagues", response=listing("leagues", LeagueListing))
async def list_(request: web.Request) -> web.Response:
    """List the leagues, oldest first, each with its `size` and its `best` player."""
    gateway = context(request)
    listed = []
    for league in await gateway.leagues.all():
        whole = await _document(gateway, league)
        best = whole["players"][0] if whole["games"] else None
        figures = {"size": len(whole["members"]), "games": whole["games"], "best": best}
        listed.append(_settings(league) | figures)
    return reply({"leagues": listed})


@routes.add("GET", LEAGUE, query=ReportQuery, response=LeagueDocument)
async def show(request: web.Request) -> web.Response:
    """Its members in the order of joining, and their ranking as of the last finished addition."""
    gateway = context(request)
    league = await _league_of(request)
    # These are read first, so that a ranking which ends meanwhile is not missing from both.
    unfinished = [
        job.listing()
        async for job in gateway.jobs.unfinished()
        if job.kind is JobKind.RANKING and getattr(job.request, "league", None) == league.name
    ]
    document = LeagueDocument.of(await _document(gateway, league), unfinished=unfinished)
    return reply(query(request, ReportQuery).applied_to(document))


@routes.add("GET", f"{LEAGUE}/report", produces=[HTML])
async def report(request: web.Request) -> web.Response:
    """Its ranking, as one HTML file that opens with no server and holds no secret."""
    gateway = context(request)
    league = await _league_of(request)
    document = await _document(gateway, league)
    call = python_call("client.league", league.name)
    provenance = Provenance(call, await checkpoint_files(gateway, document))
    return await report_file(document, provenance, "league")


@routes.add("DELETE", LEAGUE, status=204)
async def delete(request: web.Request) -> web.Response:
    """Delete it. Its policies, and the rankings that played its games, stay."""
    await context(request).leagues.delete(await _league_of(request))
    return web.Response(status=204)


@routes.add(
    "POST",
    f"{LEAGUE}/members",
    body=MembersRequest,
    response=RankingDocument,
    status=202,
    headers=[IDEMPOTENCY_KEY],
)
async def add(request: web.Request) -> web.Response:
    """Add policies. They are members at once; the reply is the ranking that rates them."""
    league = await _league_of(request)
    wanted = await body(request, MembersRequest)
    fields = league.rules.fields() | wanted.model_dump() | {"league": league.name}
    del fields["env_version"]
    return await start(request, validate(RankingRequest, fields))


async def _league_of(request: web.Request) -> League:
    return await context(request).leagues.get(request.match_info["name"])


def _settings(league: League) -> dict[str, Any]:
    return {
        "kind": "league",
        "name": league.name,
        "created": league.created,
    } | league.rules.fields()


async def _standings(gateway: Context, league: League) -> dict[str, Any]:
    """A league's standings. Those that an earlier release stored are first computed anew."""
    standings = await gateway.leagues.standings(league)
    if not migrations.must_be_rated_anew(standings):
        return standings
    try:
        await gateway.node.call_any(Role.grader, RateLeague(league.name))
    except ScrimmageError as error:
        outdated = f"These ratings are an earlier version's, and depend on who met whom. {error}"
        return standings | {"warnings": [outdated, *standings["warnings"]]}
    return await gateway.leagues.standings(league)


async def _document(gateway: Context, league: League) -> LeagueDocument:
    leagues = gateway.leagues
    standings, members, jobs = await asyncio.gather(
        _standings(gateway, league), leagues.members(league), leagues.jobs(league)
    )
    listed = [
        {"policy": m.name, "policy_id": m.policy.key, "step": m.step, "side": m.side}
        for m in members
    ]
    return LeagueDocument.of(
        _settings(league) | NO_STANDINGS | standings, members=listed, rankings=jobs
    )
