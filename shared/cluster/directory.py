"""Answers admission's questions from the store and the workers."""

import asyncio
from collections.abc import Awaitable, Iterable

from scrimmage.shared.admission.directory import Answer
from scrimmage.shared.cluster.catalogs import Catalogs
from scrimmage.shared.contracts.jobs.leagues import League, LeagueMember
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.model_calls import CheckModel
from scrimmage.shared.contracts.policies.language_models import ModelName
from scrimmage.shared.contracts.policies.names import EXAMPLE_BOTS, PolicyKind, parse_name
from scrimmage.shared.contracts.policies.records import PolicyInfo
from scrimmage.shared.runtime.models import call_model, require_declared
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.leagues.records import LeagueStore
from scrimmage.shared.store.policies import PolicyStore


class ClusterDirectory(Catalogs):
    """The services' `Directory`. `Catalogs` answers the questions about environments."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._policies = PolicyStore(node)
        self._leagues = LeagueStore(node.store)

    async def policy(self, name: str) -> PolicyInfo | Policy:
        is_model = parse_name(name).traits.logged
        # The first release let a stored policy have a name like a language model's.
        if is_model and name not in await self._policies.names():
            return await self._language_model(ModelName.parse(name))
        stored = await self._policies.get(name, EXAMPLE_BOTS)
        return stored.info

    async def league(self, name: str) -> League | None:
        return await self._leagues.find(name)

    async def members(self, league: League) -> list[LeagueMember]:
        return await self._leagues.members(league)

    async def pool(self, name: str, side: str | None) -> list[LeagueMember]:
        return await self._leagues.pool(name, side)

    async def gather(self, questions: Iterable[Awaitable[Answer]]) -> list[Answer]:
        return await asyncio.gather(*questions)

    async def _language_model(self, name: ModelName) -> Policy:
        await require_declared(self._node, name.server)
        model = await call_model(self._node, name.server, CheckModel(name.server))
        return Policy(id=str(name), kind=PolicyKind.LANGUAGE_MODEL, model=model)
