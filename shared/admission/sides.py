"""Admission where policies keep a side: which sides a policy fits, and a duel on one side."""

from scrimmage.shared.admission.planner import Planner, as_entrants
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.ratings import DuelRequest, RatingRequest
from scrimmage.shared.contracts.requests.runs import Entrant


def side_index(spec: EnvSpec, name: str) -> int:
    names = [side.name for side in spec.sides]
    if len(names) == 1:
        message = f"{spec.id} has one side, so there is none to choose."
        raise ScrimmageError("unknown_side", message, 422, "side")
    if name not in names:
        message = (
            f"{spec.id} has no side {name!r:.100}.{suggest(name, names)} "
            f"Its sides are {', '.join(names)}."
        )
        raise ScrimmageError("unknown_side", message, 422, "side")
    return names.index(name)


async def fitting(
    planner: Planner,
    request: RatingRequest,
    entrant: Entrant,
    spec: EnvSpec,
    sides: list[int],
) -> list[Plan]:
    """A plan with `entrant` alone, for each of `sides` that it fits. It must fit one."""
    alone = request.model_copy(update={"policies": [entrant]})
    plans = []
    misfits = []
    for side in sides:
        try:
            plans.append(await planner.plan(alone, kept=[side]))
        except ScrimmageError as error:
            if error.status != 422 or len(sides) == 1:
                raise
            misfits.append(f"\n  As {spec.sides[side].name}: {error.message}")
    if not plans:
        which = "no" if len(sides) == len(spec.sides) else "no opposing"
        message = f"{entrant.name or entrant.policy} fits {which} side of {spec.id}."
        raise ScrimmageError("fits_no_side", message + "".join(misfits), 422)
    return plans


async def duel(planner: Planner, request: DuelRequest) -> Plan:
    """The new policy, the old one and, where they keep a side, an opponent for each other side."""
    count = len(request.policies)
    if count != 2:
        message = f"A duel takes 2 policies, the new and the old, but got {count}."
        raise ScrimmageError("wrong_policy_count", message, 422)
    new, old = as_entrants(request.policies)
    spec = (await planner.base_plan(request, [new, old]))[0].spec
    everywhere = list(range(len(spec.sides)))
    if not (request.side or request.opponent) and spec.interchangeable and len(everywhere) <= 2:
        return await planner.plan(request)
    if request.side or len(everywhere) == 1:
        own = side_index(spec, request.side or "")
    else:
        plans = await fitting(planner, request, new, spec, everywhere)
        if len(plans) > 1:
            names = ", ".join(side.name for side in spec.sides)
            message = f"Say which side the two policies play, with `side=NAME`: one of {names}."
            raise ScrimmageError("side_needed", message, 422, "side")
        own = plans[0].players[0].side or 0
    if not request.opponent:
        message = (
            f"On side {spec.sides[own].name} the two never meet, so they need a common opponent. "
            "Give one or more, as in `opponent=random`."
        )
        raise ScrimmageError("opponent_needed", message, 422, "opponent")
    if (request.elo0, request.elo1) != (None, None):
        message = (
            "A duel on one side compares returns, not Elo. Use `not_worse=MARGIN`, or no limit."
        )
        raise ScrimmageError("invalid_request", message, 422, "not_worse")

    others = [side for side in everywhere if side != own]
    given = request.opponent if isinstance(request.opponent, list) else [request.opponent]
    opponents = as_entrants(given)
    fits = await planner.directory.gather(
        fitting(planner, request, opponent, spec, others) for opponent in opponents
    )
    lineup = [new, old]
    for side in others:
        able = [o for o, fit in zip(opponents, fits, strict=True) if side in _sides_of(fit)]
        if not able:
            message = f"No opponent fits side {spec.sides[side].name}. Add `opponent=random`."
            raise ScrimmageError("opponent_needed", message, 422, "opponent")
        pool = [n for o in able for n in ([o.policy] if isinstance(o.policy, str) else o.policy)]
        lineup.append(able[0] if len(able) == 1 else Entrant(policy=pool))
    return await planner.plan(request.model_copy(update={"policies": lineup}), [own, own, *others])


def _sides_of(plans: list[Plan]) -> list[int | None]:
    return [plan.players[0].side for plan in plans]
