"""Admission of rankings and duels: who takes part, who is left out, and who joins a league."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from scrimmage.shared.admission import search, sides
from scrimmage.shared.admission.planner import Planner, as_entrants
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.leagues import (
    MAX_PLAYERS,
    League,
    LeagueMember,
    LeagueRules,
    joined,
    members_of,
    place_of,
    with_players,
    with_unique_names,
)
from scrimmage.shared.contracts.jobs.plans import Plan, Roster
from scrimmage.shared.contracts.policies.names import join_search, parse_name, split_search
from scrimmage.shared.contracts.requests.ratings import (
    Candidate,
    DuelRequest,
    LeagueRequest,
    RankingRequest,
    RatingRequest,
)
from scrimmage.shared.contracts.skipped import refusal

Asked = TypeVar("Asked", RankingRequest, LeagueRequest)
Rated = TypeVar("Rated", RankingRequest, DuelRequest, LeagueRequest)


async def admit(planner: Planner, request: RatingRequest) -> Plan:
    """The plan of a ranking or a duel. A league gains its members later, in `leagues.enter`."""
    if isinstance(request, DuelRequest):
        return await sides.duel(planner, await _with_openings(planner, request))
    assert isinstance(request, RankingRequest)
    league = await planner.directory.league(request.league) if request.league else None
    if request.league and request.masks == "off":
        message = (
            'A league\'s games keep to the masks. Rank without it, or leave out `masks="off"`.'
        )
        raise ScrimmageError("invalid_request", message, 422, "masks")
    if request.league and request.on_illegal == "random":
        message = (
            "A league's ratings must not mix forfeits with replaced moves. Rank without it, or "
            'leave out `on_illegal="random"`.'
        )
        raise ScrimmageError("invalid_request", message, 422, "on_illegal")
    request = _inheriting(request, league) if league else await _with_openings(planner, request)
    candidates, anchor = await _candidates(planner, request, league)
    plan, members, skipped = await _screen(planner, request, candidates, league)
    anchor_id = await _policy_key(planner, request, anchor) if anchor else None
    if league:
        league.check(LeagueRules.of(plan))
        joined(league.name, await planner.directory.members(league), members)
    least = max(len(plan.spec.sides), 2) * len(members)
    if not request.league and (request.max_games or least) < least:
        message = f"{len(members)} players need max_games of {least:,} or more."
        raise ScrimmageError("invalid_request", message, 422)
    race = request.is_race(len(plan.spec.sides))
    roster = Roster(anchor=place_of(anchor_id, members), skipped=skipped, race=race)
    return with_players(plan, members).model_copy(update={"roster": roster})


async def league_rules(planner: Planner, request: LeagueRequest) -> LeagueRules:
    """The rules of a league that is created without a ranking."""
    league = await planner.directory.league(request.name)
    request = _inheriting(request, league) if league else await _with_openings(planner, request)
    plan, _ = await planner.base_plan(request, [])
    _check_league(plan.spec)
    return LeagueRules.of(plan)


async def expanded(planner: Planner, policies: Sequence[str | Candidate]) -> list[Candidate]:
    """Everyone named, with each league replaced by its members."""
    candidates: list[Candidate] = []
    for candidate in map(_candidate, policies):
        name = parse_name(candidate.policy).league
        if name is not None:
            pool = map(_as_candidate, await planner.directory.pool(name, candidate.side))
            candidates += (c.model_copy(update={"side": c.side or candidate.side}) for c in pool)
        else:
            candidates.append(candidate)
    return candidates


async def _candidates(
    planner: Planner, request: RankingRequest, league: League | None
) -> tuple[list[Candidate], Candidate | None]:
    """Everyone named, and the anchor, who plays even if not listed."""
    candidates = await expanded(planner, request.policies)
    if request.anchor is None:
        return candidates, None
    anchor = _candidate(request.anchor)
    members = await planner.directory.members(league) if league else []
    for known in (*candidates, *map(_as_candidate, members)):
        if known.policy == anchor.policy or f"/{known.name}".endswith(f"/{anchor.policy}"):
            anchor = known
            break
    anchor.optional = False
    return (candidates if anchor in candidates else [*candidates, anchor]), anchor


async def _screen(
    planner: Planner,
    request: RankingRequest,
    candidates: list[Candidate],
    league: League | None,
) -> tuple[Plan, list[LeagueMember], tuple[tuple[str, str], ...]]:
    """A plan, the different policies that can play in it, and the names left out, with why."""
    # `random` fits every environment, so any error here is the request's and not a policy's.
    bare = await planner.plan(request.model_copy(update={"policies": ["random"]}))
    spec = bare.spec
    everywhere = list(range(len(spec.sides)))
    if request.league:
        _check_league(spec)
    if league:
        league.check(LeagueRules.of(bare))
    if len(bare.spec.sides) == 1 and request.anchor:
        message = f"{request.env} has one side: it is ranked by return, which needs no anchor."
        raise ScrimmageError("invalid_request", message, 422)

    named = {c.side: [sides.side_index(spec, c.side)] for c in candidates if c.side}
    earlier = await planner.directory.members(league) if league else []
    keep_sides = bool(named) or not spec.interchangeable or any(m.side for m in earlier)

    async def alone(candidate: Candidate) -> list[Plan] | str:
        try:
            if keep_sides:
                possible = named.get(candidate.side or "", everywhere)
                return await sides.fitting(planner, request, candidate, spec, possible)
            return [await planner.plan(request.model_copy(update={"policies": [candidate]}))]
        except ScrimmageError as error:
            if not candidate.optional or error.status != 422:
                raise
            return error.message

    members: dict[str, LeagueMember] = {}
    skipped = [(entry.policy, entry.reason) for entry in request.skipped]
    found = await planner.directory.gather(map(alone, candidates))
    playable = [own for plans in found if not isinstance(plans, str) for own in plans]
    plan = _most_trained_in(playable) or bare
    for candidate, plans in zip(candidates, found, strict=True):
        if isinstance(plans, str):
            skipped.append((candidate.name or candidate.policy, plans))
            continue
        for own in plans:
            member = members_of(own)[0]
            if member.policy.network and own.env != plan.env:
                skipped.append((member.name, _other_training(own.env, plan.env)))
            elif member.key in members:
                skipped.append((member.name, f"a duplicate of {members[member.key].name}"))
            else:
                members[member.key] = member
    _check_count(list(members.values()), spec, bool(request.league), skipped)
    if keep_sides:
        plan = plan.model_copy(update={"rotation": 1})
    return plan, with_unique_names(members.values()), tuple(skipped)


def _most_trained_in(plans: list[Plan]) -> Plan | None:
    """A plan in the wrappers and arguments that most networks were trained with."""
    networks = [plan for plan in plans if plan.policies[0].network]
    counts = Counter(plan.env.model_dump_json() for plan in networks)
    return max(
        networks, key=lambda p: (bool(p.env.wrap), counts[p.env.model_dump_json()]), default=None
    )


def _other_training(own: EnvChoice, ranked: EnvChoice) -> str:
    if own.wrap != ranked.wrap:
        return f"not trained with the {ranked.wrap} wrappers"
    return f"trained with the environment arguments {own.args}, and not {ranked.args}"


async def _policy_key(planner: Planner, request: RankingRequest, candidate: Candidate) -> str:
    if parse_name(candidate.policy).league is not None:
        raise ScrimmageError("invalid_request", "The anchor is one policy, not a league.", 422)
    ((_, policy),) = await planner.resolve(candidate.policy)
    if isinstance(policy, search.WithOwnSearch) and policy.search != (request.search or 0):
        return join_search(policy.id, policy.search)
    return policy if isinstance(policy, str) else policy.id


def _candidate(given: str | Candidate) -> Candidate:
    return Candidate(policy=given) if isinstance(given, str) else given.model_copy()


def _as_candidate(member: LeagueMember) -> Candidate:
    return Candidate(policy=member.policy.key, name=member.name, step=member.step, side=member.side)


async def _with_openings(planner: Planner, request: Rated) -> Rated:
    """The request, with random openings by default if it has a search, whose games would repeat."""
    entrants = as_entrants([] if isinstance(request, LeagueRequest) else request.policies)
    own = (split_search(each.policy)[1] for each in entrants if isinstance(each.policy, str))
    if request.openings is not None or not (request.search or any(own)):
        return request
    plan, _ = await planner.base_plan(request, [])
    return request.model_copy(update={"openings": search.default_openings(plan.spec)})


def _inheriting(request: Asked, league: League) -> Asked:
    """The request, with the league's values for the rules that it does not set."""
    given = request.settings.model_dump(exclude_defaults=True)
    settings = league.rules.settings.model_dump(exclude_defaults=True)
    # Sampling is the default, under which a network that cannot sample is not refused.
    if settings["actions"] == "sample" and not league.rules.settings.search:
        del settings["actions"]
    wrap = request.wrap or league.rules.env.wrap
    return request.model_copy(update=settings | given | {"wrap": wrap})


def _check_league(spec: EnvSpec) -> None:
    if len(spec.sides) == 1:
        message = f"A league needs two sides or more, and {spec.id} has 1. Rank without one."
        raise ScrimmageError("wrong_side_count", message, 422)


def _check_count(
    members: list[LeagueMember], spec: EnvSpec, league: bool, skipped: list[tuple[str, str]]
) -> None:
    """A league takes any number, since its members can wait for opponents."""
    players = len(members)
    least = len(spec.sides)
    kept = {member.side for member in members}
    if players > MAX_PLAYERS:
        message = f"A ranking takes up to {MAX_PLAYERS:,} players, but got {players:,}. Rank fewer."
        raise ScrimmageError("too_many_players", message, 422)
    if not members:
        message = "None of these policies can play."
    elif league or (None in kept and players >= least):
        return
    elif None in kept:
        message = f"A ranking needs {least} different policies, and has {players}."
        if all(member.policy.id != "random" for member in members):
            message += " Add `random` as a baseline."
    elif empty := [side.name for side in spec.sides if side.name not in kept]:
        message = f"No policy plays side {empty[0]}. Give it one, or add `random` for every side."
    elif players == least:
        message = "Ratings compare within a side, and each has only 1 policy. Add another."
    else:
        return
    raise refusal("nothing_to_rank", f"{message} Skipped:" if skipped else message, skipped)
