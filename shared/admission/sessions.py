"""A session's request after admission. Player 0 is the client, and the others its opponents."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

from scrimmage.shared.admission.jobs import Admission, Resolved, fitted, is_greedy
from scrimmage.shared.contracts.environments import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.plans import CALLER, Plan, Player, Policy
from scrimmage.shared.contracts.requests import Entrant
from scrimmage.shared.contracts.session_requests import ALTERNATE, SessionRequest
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store.leagues.records import PREFIX as LEAGUE


class Member(NamedTuple):
    """One of the policies from which an opponent is drawn."""

    name: str
    policy: Resolved


class SessionPlan(Plan):
    side: int | None
    """The client's, or None where it alternates."""
    names: tuple[str, ...]
    """What users call each of `policies`."""
    leagues: dict[str, str]
    """The league behind each player's name that stands for one."""

    @cached_property
    def seatings(self) -> list[list[int]]:
        """For each side that the client may have, every player's side."""
        sides = range(len(self.spec.sides))
        return [[own, *(side for side in sides if side != own)] for own in sides]

    def policy_id(self, player: int) -> str | None:
        return None if self.players[player].name in self.leagues else super().policy_id(player)

    def with_pool(self, player: int, members: Sequence[Member], request: SessionRequest) -> Self:
        """The plan in which a player is drawn from `members`. Known policies keep their places."""
        side = self.spec.sides[self.seatings[self.side or 0][player]]
        names: dict[Policy, str] = dict(zip(self.policies, self.names, strict=True))
        cast = [fitted(name, policy, request, self.spec, side) for name, policy in members]
        names |= zip(cast, (member.name for member in members), strict=True)
        places = {policy: place for place, policy in enumerate(names)}
        players = list(self.players)
        pool = tuple(places[policy] for policy in cast)
        players[player] = Player(name=players[player].name, policies=pool)
        update = {"players": players, "policies": names, "names": names.values()}
        return self.model_copy(update={field: tuple(value) for field, value in update.items()})


async def admit_session(admission: Admission, request: SessionRequest) -> SessionPlan:
    given = [request.opponent or "random"] if request.opponents is None else request.opponents
    entrants = [Entrant(policy=entry) if isinstance(entry, str) else entry for entry in given]
    pools = [await members_of(admission, entrant) for entrant in entrants]
    choice, spec = await admission.environment(request, [m.policy for p in pools for m in p])
    _check_size(request, spec)
    if request.opponents is None:
        entrants, pools = entrants * (len(spec.sides) - 1), pools * (len(spec.sides) - 1)
    names = [_name(entrant) for entrant in entrants]
    plan = SessionPlan(
        env=choice,
        spec=spec,
        seed=secrets.randbits(31) if request.seed is None else request.seed,
        greedy=is_greedy(request, spec),
        max_steps=request.max_steps or spec.max_steps,
        bounds=spec.return_bounds,
        players=tuple(Player(name=name, policies=(0,)) for name in ("client", *names)),
        policies=(CALLER,),
        names=("client",),
        side=_side(request.side, spec),
        leagues={
            name: entrant.policy.removeprefix(LEAGUE)
            for name, entrant in zip(names, entrants, strict=True)
            if isinstance(entrant.policy, str) and entrant.policy.startswith(LEAGUE)
        },
    )
    for player, pool in enumerate(pools, 1):
        plan = plan.with_pool(player, pool, request)
    return plan


async def members_of(admission: Admission, entrant: Entrant) -> list[Member]:
    """The policies that an entrant stands for, the latest last."""
    if isinstance(entrant.policy, str) and entrant.policy.startswith(LEAGUE):
        joined = await admission.leagues.pool(entrant.policy.removeprefix(LEAGUE))
        policies = await admission.resolve([member.policy.id for member in joined])
        return [Member(m.name, policy) for m, policy in zip(joined, policies, strict=True)]
    if isinstance(entrant.policy, str):
        return [Member(_name(entrant), p) for p in await admission.resolve(entrant.policy)]
    pools = [await members_of(admission, Entrant(policy=name)) for name in entrant.policy]
    return [member for pool in pools for member in pool]


def _name(entrant: Entrant) -> str:
    given = entrant.policy
    return entrant.name or (given if isinstance(given, str) else f"pool of {len(given)}")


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
