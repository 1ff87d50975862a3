"""The judges of rankings and duels, and the recording of a finished job's games in its league."""

import asyncio

from scrimmage.services.grader.judges.bot_behaviour import behaviours
from scrimmage.services.grader.judges.duel import EloDuelJudge, ReturnDuelJudge
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.league import History, LeagueJudge
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.rating_race import RatingRaceJudge
from scrimmage.services.grader.judges.return_race import ReturnRaceJudge
from scrimmage.services.grader.judges.return_ranking import ReturnRankingJudge
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.jobs.plans import LeagueEntry, Plan
from scrimmage.shared.contracts.requests.ratings import DuelRequest, RankingRequest
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import RETRY_SECONDS
from scrimmage.shared.store.jobs.records import Job, JobStore
from scrimmage.shared.store.leagues.records import League, LeagueStore, deleted, with_players

DUEL_GAMES = 100_000


async def judge_for(node: Node, job: Job, plan: Plan) -> Judge:
    request, one_side = job.request, len(plan.spec.sides) == 1
    if isinstance(request, DuelRequest):
        request = request.suited_to(plan)
        limits = request.max_games or DUEL_GAMES, request.alpha, request.beta
        if one_side or plan.keeps_sides:
            return ReturnDuelJudge(plan, request.not_worse, *limits)
        elo0, elo1 = request.hypotheses
        return EloDuelJudge(plan, elo0, elo1, *limits)
    assert isinstance(request, RankingRequest)
    if entry := plan.roster.league:
        leagues = LeagueStore(node.store)
        data, _, counted = await leagues.history(await _league(leagues, entry), job.id)
        # A job starts from the games that were counted when it entered, whoever takes it over.
        if "league_history" in job.fields:
            data, counted = job.fields["league_history"] or None, False
        bots = await behaviours(node, job, plan)
        return LeagueJudge(job.id, plan, request, History.unpack(data), counted, bots)
    request = request.suited_to(plan)
    if plan.roster.race and (one_side or plan.parent):
        return ReturnRaceJudge(plan, request.max_games)
    if plan.roster.race:
        return RatingRaceJudge(plan, request.precision, request.max_games)
    kind = ReturnRankingJudge if one_side else RankingJudge
    return kind(plan, request.precision, request.max_games, request.episodes)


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
    rules, exact = league.rules, (await leagues.standings(league))["pairings"]["deterministic"]
    plan = Plan(
        env=rules.env,
        spec=EnvSpec(id=rules.env.id, version=rules.version, sides=(), uses_seed=not any(exact)),
        seed=0,
        greedy=rules.greedy,
        max_steps=rules.max_steps,
        openings=rules.openings,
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
