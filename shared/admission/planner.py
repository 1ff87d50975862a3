"""Resolves a request's environment and policies, and fits each policy to its side."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from scrimmage.shared.admission import as_trained, search
from scrimmage.shared.admission.directory import Directory
from scrimmage.shared.admission.language_models import fitted_model
from scrimmage.shared.contracts.arguments import abridged, canonical, name_of
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.jobs.plans import Plan, Player, Policy
from scrimmage.shared.contracts.policies.names import parse_name, split_search
from scrimmage.shared.contracts.policies.records import PolicyInfo
from scrimmage.shared.contracts.requests.runs import (
    Entrant,
    JobRequest,
    PlayRequest,
    RecordableRequest,
)
from scrimmage.shared.runtime.settings import settings

Resolved = PolicyInfo | Policy | str
"""A stored policy, a language model, or the name of a bot."""


class NamedPolicy(NamedTuple):
    name: str
    policy: Resolved


class Planner:
    def __init__(self, directory: Directory) -> None:
        self.directory = directory

    async def plan(self, request: JobRequest, kept: Sequence[int] = ()) -> Plan:
        """A plan with a player for each of the request's policies, in order.

        `kept` is the side that each keeps, in a ranking or a duel whose sides do not rotate.
        """
        entrants = as_entrants(request.policies)
        plan, pools = await self.base_plan(request, entrants)
        spec = plan.spec
        request.check_players([side.name for side in spec.sides], len(entrants))
        rotates = spec.interchangeable and not (request.fixed_sides or kept)
        rotation = len(spec.sides) if rotates else 1

        policies: dict[Policy, int] = {}
        players = []
        for position, (entrant, pool) in enumerate(zip(entrants, pools, strict=True)):
            given = entrant.policy
            name = entrant.name or (
                _name(given) if isinstance(given, str) else f"pool of {len(pool)}"
            )
            index = kept[position] if kept else None
            side = spec.sides[position % len(spec.sides) if index is None else index]
            if isinstance(given, str) and parse_name(given).league:
                pool = await self.resolve(given, side.name)
            own = request.own_policy(position, side, rotation)
            members = [own or fitted(name, policy, request, plan, side) for _, policy in pool]
            indices = tuple(policies.setdefault(policy, len(policies)) for policy in members)
            step = entrant.step
            if step is None and len(pool) == 1 and isinstance(pool[0].policy, PolicyInfo):
                step = pool[0].policy.step
            players.append(Player(name=name, policies=indices, step=step, side=index))

        metrics, objective = request.measures()
        own_fields = {
            "metrics": metrics,
            "objective": objective,
            "rotation": rotation,
            "bounds": request.bounds or plan.bounds,
            "players": tuple(players),
            "policies": tuple(policies),
            "pairings_vary": request.has_varying_pairings(len(spec.sides)),
            "record": isinstance(request, RecordableRequest) and request.record,
        }
        return plan.model_copy(update=own_fields)

    async def base_plan(
        self, request: PlayRequest, entrants: Sequence[Entrant]
    ) -> tuple[Plan, list[list[NamedPolicy]]]:
        """What any job or session begins with: a plan with no players, and each entrant's pool."""
        pools = await self.directory.gather(self.resolve(entrant.policy) for entrant in entrants)
        choice, spec = await self.environment(request, [p for pool in pools for _, p in pool])
        if request.search:
            search.check_search(spec, request.search)
        plan = Plan(
            env=choice,
            spec=spec,
            seed=secrets.randbits(31) if request.seed is None else request.seed,
            settings=request.settings.resolved(spec),
            bounds=spec.return_bounds,
            notes=(*spec.notes, *_unreached_limit(request, spec)),
            players=(),
            policies=(),
        )
        return plan, pools

    async def resolve(
        self, names: str | Sequence[str], side: str | None = None
    ) -> list[NamedPolicy]:
        """The policies that a name, or a pool of names, stands for.

        A league gives its members that may play `side`, with the latest last.
        """
        if not isinstance(names, str):
            pools = await self.directory.gather(map(self.resolve, names))
            return [policy for pool in pools for policy in pool]
        network, simulations = split_search(names)
        if simulations is not None:
            if parse_name(network).reserved or split_search(network)[1] is not None:
                message = f"Only a network's name can set its own search: not {names!r:.200}."
                raise ScrimmageError("cannot_search", message, 422)
            fields = dict(await self.directory.policy(network))
            return [NamedPolicy(names, search.WithOwnSearch(**fields, search=simulations))]
        parsed = parse_name(names)
        if parsed.league is not None:
            members = await self.directory.pool(parsed.league, side)
            pool = await self.resolve([member.policy.key for member in members])
            return [NamedPolicy(m.name, p.policy) for m, p in zip(members, pool, strict=True)]
        if parsed.reserved and not parsed.traits.logged:
            bot = canonical(names) if parsed.traits.takes_arguments else names
            return [NamedPolicy(_name(names), bot)]
        return [NamedPolicy(_name(names), await self.directory.policy(names))]

    async def environment(
        self, request: PlayRequest, policies: Sequence[Resolved]
    ) -> tuple[EnvChoice, EnvSpec]:
        """The environment, wrapped as the request says or else as the policies were trained."""
        networks = [policy for policy in policies if isinstance(policy, PolicyInfo)]
        choice = as_trained.trained_choice(request, networks)
        try:
            spec = await self.directory.describe(choice, request.plugins)
        except ScrimmageError as error:
            raise as_trained.with_origin_of_arguments(error, request, choice) from None
        habits = None if spec.trusted else spec.habits
        return choice.model_copy(update={"id": spec.id, "task": spec.task, "habits": habits}), spec


def _unreached_limit(request: PlayRequest, spec: EnvSpec) -> list[str]:
    """A warning if `max_steps` is above the environment's own limit, which it never raises."""
    is_beyond = (request.max_steps or 0) > spec.max_steps and spec.declares_limit
    if not is_beyond or not spec.id.startswith("gym:"):
        return []
    return [
        f"{spec.id} ends its episodes after {spec.max_steps:,} steps, before the limit that was "
        "asked for. For longer ones, set the environment's argument max_episode_steps."
    ]


def as_entrants(given: Sequence[str | Entrant]) -> list[Entrant]:
    return [Entrant(policy=each) if isinstance(each, str) else each for each in given]


def _name(given: str) -> str:
    """What a policy is called in results, where a whole prompt would not fit."""
    return abridged(given) if parse_name(given).traits.takes_arguments else given


def fitted(name: str, policy: Resolved, request: PlayRequest, plan: Plan, side: Side) -> Policy:
    """`policy` as the play loop takes it, if it can play `side`."""
    if isinstance(policy, str):
        return _bot(policy, plan.spec)
    if isinstance(policy, Policy):
        return fitted_model(name, policy, plan.spec, side, plan.greedy)
    network = as_trained.network_policy(name, policy, request, plan, side)
    return search.with_search(network, name, policy, request, plan.spec)


def _bot(name: str, spec: EnvSpec) -> Policy:
    policy = Policy.bot(name)
    if policy.traits.searches and "mcts" in spec.bots:
        limit = settings().max_simulations
        if not 1 <= policy.simulations <= limit:
            message = f"{name!r} needs a number of simulations from 1 to {limit:,}, as in mcts:100."
            raise ScrimmageError("unknown_policy", message, 422)
    elif policy.traits.actor != "random" and name_of(name) not in spec.bots:
        known = ["random", *("mcts:N" if bot == "mcts" else bot for bot in spec.bots)]
        name = name_of(name)
        if policy.traits.searches and not spec.copyable:
            advice = " A search copies the state of its environment, which this one cannot do."
        else:
            advice = suggest(name, known) or f" It has {', '.join(known)}."
        raise ScrimmageError("unknown_policy", f"{spec.id} has no bot {name!r}.{advice}", 404)
    if name_of(name) in spec.logged_bots:
        return policy.model_copy(update={"deterministic": False})
    return policy
