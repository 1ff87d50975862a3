"""What admission adds for a session: the client's side, and pools that follow their leagues."""

import logging
from collections.abc import Sequence

from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.admission.planner import NamedPolicy, as_entrants, fitted
from scrimmage.shared.admission.suites import refuse_suite
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import CALLER, Player, Policy
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.contracts.policies.names import parse_name
from scrimmage.shared.contracts.requests.sessions import ALTERNATE, SessionRequest
from scrimmage.shared.runtime.settings import settings

log = logging.getLogger(__name__)
_CLIENT = Player(name="client", policies=(0,))


async def admit_session(admission: Admission, request: SessionRequest) -> SessionPlan:
    given = [request.opponent or "random"] if request.opponents is None else request.opponents
    entrants = as_entrants(given)
    base, pools = await admission.base_plan(request, entrants)
    refuse_suite(base, "A live session")
    _check_size(request, base.spec)
    copies = len(base.spec.sides) - 1 if request.opponents is None else 1
    base = base.model_copy(update={"players": [_CLIENT], "policies": [CALLER]})
    side = _side(request.side, base.spec)
    plan = SessionPlan(**dict(base), names=(_CLIENT.name,), side=side, leagues={})
    for entrant, pool in zip(entrants * copies, pools * copies, strict=True):
        if not isinstance(entrant.policy, str):
            name = entrant.name or f"pool of {len(entrant.policy)}"
        elif league := parse_name(entrant.policy).league:
            name = entrant.name or entrant.policy
            plan.leagues[name] = league
            pool = await admission.resolve(entrant.policy, _side_of(plan, len(plan.players)).name)
        else:
            name = entrant.name or entrant.policy
            pool = [NamedPolicy(name, pool[0].policy)]
        plan = _with_player(plan, request, len(plan.players), name, pool)
    plan = await admission.directory.check_code(plan, request.plugins)
    return plan if plan.bounds else await admission.directory.with_random_means(plan)


async def refreshed(
    admission: Admission, request: SessionRequest, plan: SessionPlan
) -> SessionPlan:
    """The plan, with its leagues' present members."""
    for index, player in enumerate(plan.players):
        if index and (league := plan.leagues.get(player.name)):
            try:
                side = _side_of(plan, index).name
                joined = [
                    member.policy.id for member in await admission.directory.pool(league, side)
                ]
                if joined != [plan.policies[place].id for place in player.policies]:
                    pool = await admission.resolve(f"league:{league}", side)
                    plan = _with_player(plan, request, index, player.name, pool)
            except ScrimmageError as error:
                log.warning("A session keeps the members that it had of %s: %s", league, error)
    return plan


def _side_of(plan: SessionPlan, player: int) -> Side:
    return plan.spec.sides[plan.player_sides[plan.side or 0][player]]


def _with_player(
    plan: SessionPlan, request: SessionRequest, index: int, name: str, pool: Sequence[NamedPolicy]
) -> SessionPlan:
    """The plan in which player `index` is drawn from `pool`. Known policies keep their indices."""
    side = _side_of(plan, index)
    names: dict[Policy, str] = dict(zip(plan.policies, plan.names, strict=True))
    members = [fitted(*member, request, plan, side) for member in pool]
    names |= zip(members, (member.name for member in pool), strict=True)
    places = {policy: place for place, policy in enumerate(names)}
    player = Player(name=name, policies=tuple(places[policy] for policy in members))
    players = (*plan.players[:index], player, *plan.players[index + 1 :])
    update = {"players": players, "policies": tuple(names), "names": tuple(names.values())}
    return plan.model_copy(update=update)


def _check_size(request: SessionRequest, spec: EnvSpec) -> None:
    others = len(spec.sides) - 1
    if request.opponents is not None:
        came = len(request.opponents)
    else:
        came = max(others, 1) if request.opponent else others
    if came != others:
        message = f"{spec.id} takes {others} opponent{'s' * (others != 1)}, but {came} came."
        raise ScrimmageError("wrong_policy_count", message, 422)
    limit = settings().max_session_envs
    if (request.num_envs or 1) > (limit := min(limit, spec.max_slots or limit)):
        message = f"A session holds at most {limit:,} of {spec.id}. Lower num_envs, or open more."
        raise ScrimmageError("too_many_envs", message, 422)


def _side(wanted: int | str, spec: EnvSpec) -> int | None:
    names = [side.name for side in spec.sides]
    if wanted == ALTERNATE:
        if spec.interchangeable and len({len(side.seats) for side in spec.sides}) == 1:
            return None
        cause = f"The sides of {spec.id} differ in their spaces or seats, so they cannot alternate."
    elif wanted in names:
        return names.index(wanted)
    elif isinstance(wanted, int) and wanted < len(names):
        return wanted
    else:
        cause = f"{spec.id} has no side {wanted!r:.80}."
    choices = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
    raise ScrimmageError("unknown_side", f"{cause} Choose from {choices}.", 422)
