"""A league's stored games: the judge that starts from them, and how a job adds to them."""

import asyncio

from scrimmage.services.grader.bot_behaviour import behaviours
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.league import History, LeagueJudge
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.jobs.leagues import (
    League,
    with_players,
)
from scrimmage.shared.contracts.jobs.plans import LeagueEntry, Plan
from scrimmage.shared.contracts.requests.ratings import RankingRequest
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import RETRY_SECONDS
from scrimmage.shared.store.jobs.records import Job, JobStore
from scrimmage.shared.store.leagues.records import LeagueStore, deleted


async def league_judge(node: Node, job: Job, plan: Plan) -> Judge:
    assert isinstance(job.request, RankingRequest)
    assert plan.roster.league
    leagues = LeagueStore(node.store)
    data, _, counted = await leagues.history(await _league(leagues, plan.roster.league), job.id)
    # A job starts from the games that were counted when it entered, whoever takes it over.
    if "league_history" in job.fields:
        data = job.fields["league_history"] or None
        counted = False
    bots = await behaviours(node, job, plan)
    return LeagueJudge(job.id, plan, job.request, History.unpack(data), counted, bots)


async def record(node: Node, job: Job, judge: Judge) -> None:
    """Add the job's games to its league, unless a grader before this one has done so.

    Of two jobs with one newcomer, the first to enter counts its games, whichever ends first.
    """
    assert isinstance(judge, LeagueJudge)
    leagues = LeagueStore(node.store)
    for earlier in judge.earlier_entries():
        while (other := await JobStore(node).find(earlier)) and not other.finished:
            await asyncio.sleep(RETRY_SECONDS)
    while True:
        league = await _league(leagues, judge.entry)
        data, revision, counted = await leagues.history(league, job.id)
        if counted:
            return
        plan = with_players(judge.plan, await leagues.members(league))
        history = await asyncio.to_thread(judge.added_to, History.unpack(data))
        standings = await asyncio.to_thread(history.leaderboard, plan, league.anchor)
        if await leagues.record(league, job.id, revision, history.pack(), standings):
            return


async def rate_anew(node: Node, name: str) -> None:
    """Rate a league's stored games by today's method. It needs neither its jobs nor its game."""
    leagues = LeagueStore(node.store)
    league = await leagues.get(name)
    data, revision, _ = await leagues.history(league, "")
    rules = league.rules
    exact = (await leagues.standings(league))["pairings"]["deterministic"]
    plan = Plan(
        env=rules.env,
        spec=EnvSpec(id=rules.env.id, version=rules.version, sides=(), uses_seed=not any(exact)),
        seed=0,
        settings=rules.settings,
        players=(),
        policies=(),
    )
    plan = with_players(plan, await leagues.members(league))
    standings = await asyncio.to_thread(History.unpack(data).leaderboard, plan, league.anchor)
    await leagues.rate_anew(league, revision, standings)


async def _league(leagues: LeagueStore, entry: LeagueEntry) -> League:
    league = await leagues.find(entry.name)
    if league is None or league.id != entry.id:
        raise deleted(entry.name)
    return league
