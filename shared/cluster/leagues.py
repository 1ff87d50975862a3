"""A job's entry into its league. It follows the job's creation, so a refusal changes nothing."""

from scrimmage.shared.contracts.jobs.leagues import (
    LeagueRules,
    joined,
    members_of,
    place_of,
    with_players,
)
from scrimmage.shared.contracts.jobs.plans import LeagueEntry, Plan
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.leagues.records import LeagueStore


def must_enter(job: Job, plan: Plan) -> bool:
    """Whether the job has yet to enter its league. Till then it has only its request's players."""
    return not (job.finished or plan.roster.league) and bool(getattr(job.request, "league", None))


async def enter(leagues: LeagueStore, job: Job, plan: Plan) -> None:
    """Add the plan's players to the job's league, and store a plan with all of its members.

    The gateway and the grader may both call this, and the first call counts.
    """
    name = job.request.league
    own = members_of(plan)
    anchor = None if plan.roster.anchor is None else own[plan.roster.anchor].policy.key
    while True:
        league = await leagues.ensure(name, LeagueRules.of(plan))
        number, last_jobs = await leagues.entries(league, own)
        before = await leagues.members(league)
        members = joined(name, before, own)
        places = {member.key: place for place, member in enumerate(members)}
        own_places = tuple(places[member.key] for member in own)
        entry = LeagueEntry(
            name=name,
            id=league.id,
            number=number + 1,
            members=own_places,
            follows=tuple((p, last) for p, last in zip(own_places, last_jobs, strict=True) if last),
        )
        chosen = {"league": entry, "anchor": place_of(anchor or league.anchor, members)}
        final = with_players(plan, members)
        final = final.model_copy(update={"roster": plan.roster.model_copy(update=chosen)})
        if await leagues.join(league, job.id, final, len(before), own, anchor):
            return
