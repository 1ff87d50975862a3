"""Members leave a league with their games, and those who stay are rated anew."""

import asyncio
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges.league import History
from scrimmage.shared.cluster.catalogs import Catalogs
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.leagues import (
    League,
    LeagueMember,
    with_players,
)
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.deletions import LeaveLeague
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import JobStore
from scrimmage.shared.store.leagues.records import LeagueStore


async def leave(node: Node, catalogs: Catalogs, call: LeaveLeague) -> None:
    leagues = LeagueStore(node.store)
    while True:
        league = await leagues.get(call.league)
        admitted, _ = await leagues.entries(league, [])
        data, revision, _ = await leagues.history(league, "")
        members = await leagues.members(league)
        stays = np.array([member.policy.key != call.policy_id for member in members], np.bool_)
        if stays.all():
            return
        await _refuse_while_playing(JobStore(node), league)
        rest = [member for member, kept in zip(members, stays, strict=True) if kept]
        packed = b""
        standings: dict[str, Any] = {}
        if data and len((history := _among(History.unpack(data), stays)).tally):
            plan = await _plan(catalogs, league, rest, call.plugins)
            standings = await asyncio.to_thread(history.leaderboard, plan, league.anchor)
            packed = history.pack()
        if await leagues.replace_members(league, admitted, revision, rest, packed, standings):
            return


async def _refuse_while_playing(jobs: JobStore, league: League) -> None:
    """Refuse while a job adds to the league, since it knows the members by their indices."""
    async for job in jobs.unfinished():
        if job.plan and (entry := job.plan.roster.league) and entry.id == league.id:
            message = (
                f"The ranking {job.id} is adding to league {league.name!r}. Wait for that, or "
                "cancel it."
            )
            raise ScrimmageError("league_in_use", message, 409)


def _among(history: History, stays: NDArray[np.bool_]) -> History:
    """The games among those who stay, by their new places. One left with none must enter again."""
    places = np.cumsum(stays) - 1
    tally = history.tally.select(stays[history.tally.players].all(axis=1))
    rated = {old: int(places[old]) for old in np.unique(tally.players).tolist()}
    return History(
        replace(tally, players=places[tally.players]),
        {rated[old]: elo for old, elo in history.online.items() if old in rated},
        {rated[old]: jobs for old, jobs in history.jobs.items() if old in rated},
        {rated[old]: digest for old, digest in history.behaviours.items() if old in rated},
    )


async def _plan(
    catalogs: Catalogs, league: League, members: list[LeagueMember], plugins: list[str]
) -> Plan:
    rules = league.rules
    spec = await catalogs.describe(rules.env, plugins)
    plan = Plan(
        **rules.model_dump(exclude={"version"}),
        spec=spec,
        seed=0,
        rotation=1 if members[0].side else len(spec.sides),
        players=(),
        policies=(),
    )
    return with_players(plan, members)
