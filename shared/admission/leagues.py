"""A job's entry into its league. It follows the job's creation, so a refusal changes nothing."""

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import LeagueEntry, Plan
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.leagues.records import (
    MAX_PLAYERS,
    LeagueMember,
    LeagueRules,
    LeagueStore,
    members_of,
    with_players,
    with_unique_names,
)


def must_enter(job: Job, plan: Plan) -> bool:
    """Until it has entered, a job's plan has only the players that its request named."""
    return not (job.finished or plan.roster.league) and bool(getattr(job.request, "league", None))


async def enter(leagues: LeagueStore, job: Job, plan: Plan) -> None:
    """Add the plan's players to the job's league, and store a plan with all of its members.

    The gateway and the grader may both call this, and the first call counts.
    """
    name, own = job.request.league, members_of(plan)  # type: ignore[attr-defined]
    anchor = None if plan.roster.anchor is None else own[plan.roster.anchor].policy.id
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


def joined(name: str, members: list[LeagueMember], own: list[LeagueMember]) -> list[LeagueMember]:
    """A league's members once `own` have joined. Refuses more than it can hold."""
    known = {member.key for member in members}
    everyone = [*members, *(member for member in own if member.key not in known)]
    if len({member.side is None for member in everyone}) > 1:
        rule = "take each side in turn" if members[0].side is None else "each keep a side"
        message = f"The members of league {name!r} {rule}, and so must these. Use another league."
        raise ScrimmageError("league_mismatch", message, 409)
    if len(everyone) > MAX_PLAYERS:
        message = f"League {name!r} can hold {MAX_PLAYERS:,} members. Start another."
        raise ScrimmageError("too_many_players", message, 409)
    return with_unique_names(everyone)


def place_of(policy_id: str | None, members: list[LeagueMember]) -> int | None:
    return next((i for i, member in enumerate(members) if member.policy.id == policy_id), None)
