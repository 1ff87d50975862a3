"""Asks env workers what they can play. One worker is asked for each distinct catalog."""

from scrimmage.shared.contracts.calls import Call, DescribeEnv, ListEnvs, Reply
from scrimmage.shared.contracts.environments import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node

MAX_REMEMBERED = 1024


class Catalogs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._specs: dict[tuple[str, str], EnvSpec] = {}

    async def entries(self) -> list[EnvEntry]:
        """Every environment that a worker knows. It is playable if any worker can play it."""
        entries: dict[str, EnvEntry] = {}
        await self._node.refresh_workers()
        for catalog in await self._catalogs():
            for entry in await self.call(catalog, ListEnvs()):
                if entry.id not in entries or entries[entry.id].missing:
                    entries[entry.id] = entry
        return list(entries.values())

    async def describe(self, choice: EnvChoice) -> EnvSpec:
        """The environment, with the bots of every worker that has this version of it."""
        first, *others = (await self.offers(choice)).values()
        bots = [
            bot for spec in (first, *others) if spec.version == first.version for bot in spec.bots
        ]
        return first.model_copy(update={"bots": tuple(dict.fromkeys(bots))}) if others else first

    async def offers(self, choice: EnvChoice) -> dict[str, EnvSpec]:
        """The environment's description in each catalog that has it. There is at least one."""
        offers, refusals = {}, []
        # A worker with a new plug-in may have started since the last refresh.
        await self._node.refresh_workers()
        for catalog in await self._catalogs():
            try:
                offers[catalog] = await self._describe(catalog, choice)
            except ScrimmageError as error:
                refusals.append(error)
        if not offers:
            raise min(
                refusals, key=lambda e: (not isinstance(e, Unavailable), e.code == "unknown_env")
            )
        return offers

    async def call(self, catalog: str, call: Call[Reply]) -> Reply:
        return await self._node.call_any(Role.env, call, lambda w: w.details["catalog"] == catalog)

    async def _catalogs(self) -> list[str]:
        return sorted({worker.details["catalog"] for worker in await self._node.require(Role.env)})

    async def _describe(self, catalog: str, choice: EnvChoice) -> EnvSpec:
        key = (catalog, choice.model_dump_json())
        if key not in self._specs:
            spec = await self.call(catalog, DescribeEnv(choice))
            if len(self._specs) >= MAX_REMEMBERED:
                self._specs.clear()
            self._specs[key] = spec
        return self._specs[key]
