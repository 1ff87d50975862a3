"""Admission: from a request's names to a plan, or to the reason why it cannot be played."""

import asyncio
from collections.abc import Sequence

from scrimmage.shared.admission import rosters
from scrimmage.shared.admission.catalogs import Catalogs
from scrimmage.shared.contracts.environments import EnvChoice, EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.plans import Plan, Player, Policy, PolicyKind
from scrimmage.shared.contracts.policies import PolicyInfo
from scrimmage.shared.contracts.rating_requests import Comparison
from scrimmage.shared.contracts.requests import (
    BOT_NAME,
    Entrant,
    JobRequest,
    PlayRequest,
    RecordableRequest,
)
from scrimmage.shared.networks.fit import check_fit
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store.leagues import records as leagues
from scrimmage.shared.store.policies import PolicyStore

Resolved = PolicyInfo | str
"""A stored policy, or the name of a bot."""


class Admission:
    """Raises Unavailable where the answer must wait for an env worker."""

    def __init__(self, node: Node) -> None:
        self.catalogs = Catalogs(node)
        self.policies = PolicyStore(node.store)
        self.leagues = leagues.LeagueStore(node.store)

    async def admit(self, request: JobRequest) -> Plan:
        if isinstance(request, Comparison):
            return await rosters.admit(self, request)
        return await self.plan(request)

    async def plan(self, request: JobRequest) -> Plan:
        """A plan with a player for each of the request's policies, in order."""
        entrants = [Entrant(policy=p) if isinstance(p, str) else p for p in request.policies]
        pools = await asyncio.gather(*(self.resolve(entrant.policy) for entrant in entrants))
        choice, spec = await self.environment(request, [p for pool in pools for p in pool])
        request.check_players([side.name for side in spec.sides], len(entrants))
        greedy = is_greedy(request, spec)
        rotation = len(spec.sides) if spec.interchangeable and not request.fixed_sides else 1

        policies: dict[Policy, int] = {}
        players = []
        for position, (entrant, pool) in enumerate(zip(entrants, pools, strict=True)):
            given = entrant.policy
            name = entrant.name or (given if isinstance(given, str) else f"pool of {len(pool)}")
            side = spec.sides[position % len(spec.sides)]
            own = request.own_policy(position, side, rotation)
            members = [own or fitted(name, policy, request, spec, side) for policy in pool]
            indices = tuple(policies.setdefault(policy, len(policies)) for policy in members)
            step = entrant.step
            if step is None and len(pool) == 1 and isinstance(pool[0], PolicyInfo):
                step = pool[0].step
            players.append(Player(name=name, policies=indices, step=step))

        return Plan(
            env=choice,
            spec=spec,
            seed=request.seed,
            greedy=greedy,
            max_steps=request.max_steps or spec.max_steps,
            openings=request.openings,
            rotation=rotation,
            bounds=request.bounds or spec.return_bounds,
            players=tuple(players),
            policies=tuple(policies),
            pairings_vary=request.pairings_vary,
            record=isinstance(request, RecordableRequest) and request.record,
        )

    async def resolve(self, names: str | Sequence[str]) -> list[Resolved]:
        """The policies that a name, or a pool of names, stands for."""
        if not isinstance(names, str):
            return [p for pool in await asyncio.gather(*map(self.resolve, names)) for p in pool]
        if names.startswith(leagues.PREFIX):
            members = await self.leagues.pool(names.removeprefix(leagues.PREFIX))
            return await self.resolve([member.policy.id for member in members])
        if BOT_NAME.fullmatch(names):
            return [names]
        return [(await self.policies.get(names, ["random", "scripted", "mcts:100"])).info]

    async def environment(
        self, request: PlayRequest, policies: Sequence[Resolved]
    ) -> tuple[EnvChoice, EnvSpec]:
        """The environment, wrapped as the request says or else as the policies were trained."""
        wraps = {policy.wrap for policy in policies if isinstance(policy, PolicyInfo)}
        wrap = request.wrap or next(filter(None, wraps), None)
        choice = request.choice.model_copy(update={"wrap": wrap})
        spec = await self.catalogs.describe(choice)
        return choice.model_copy(update={"id": spec.id, "task": spec.task}), spec


def is_greedy(request: PlayRequest, spec: EnvSpec) -> bool:
    return request.actions == "greedy" if request.actions else len(spec.sides) == 1


def fitted(name: str, policy: Resolved, request: PlayRequest, spec: EnvSpec, side: Side) -> Policy:
    """`policy` as the play loop takes it, if it can play `side`."""
    if isinstance(policy, str):
        return _bot(policy, spec)
    check_fit(name, policy, spec, side, request.allow_unmasked)
    samples = policy.can_sample and not is_greedy(request, spec)
    notes = policy.notes
    if request.actions == "sample" and not samples:
        notes += ("It has no action distribution to sample, so it acts greedily.",)
    return Policy(
        id=policy.id,
        kind=PolicyKind.NETWORK,
        state_bytes=policy.state_bytes,
        uses_chance=samples,
        notes=notes,
    )


def _bot(name: str, spec: EnvSpec) -> Policy:
    policy = Policy.bot(name)
    if policy.kind is PolicyKind.SEARCH and "mcts" in spec.bots:
        limit = settings().max_simulations
        if not 1 <= policy.simulations <= limit:
            message = f"{name!r} needs a number of simulations from 1 to {limit:,}, as in mcts:100."
            raise ScrimmageError("unknown_policy", message, 422)
    elif policy.kind is not PolicyKind.RANDOM and name not in spec.bots:
        known = ["random", *("mcts:N" if bot == "mcts" else bot for bot in spec.bots)]
        advice = suggest(name, known) or f" It has {', '.join(known)}."
        raise ScrimmageError("unknown_policy", f"{spec.id} has no bot {name!r}.{advice}", 404)
    return policy
