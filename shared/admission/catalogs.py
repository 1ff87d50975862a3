"""Asks env workers what they can play. One worker is asked for each distinct catalog."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

from scrimmage.shared.contracts.calls import Call, DescribeEnv, ListEnvs, PlayRandomly, Reply
from scrimmage.shared.contracts.environments import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.plans import RANDOM, Plan
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node

MAX_REMEMBERED = 1024
AnyPlan = TypeVar("AnyPlan", bound=Plan)


class Catalogs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._specs: dict[tuple[str, str], EnvSpec] = {}
        self._random_means: dict[tuple[str, str], dict[str, float]] = {}
        self._random_play_lock = lru_cache(maxsize=MAX_REMEMBERED)(lambda _: asyncio.Lock())

    async def entries(self) -> list[EnvEntry]:
        """Every environment that a worker knows. It is playable if any worker can play it."""
        entries: dict[str, EnvEntry] = {}
        await self._node.refresh_workers()
        for catalog in await self._catalogs():
            for entry in await self.call(catalog, ListEnvs()):
                if entry.id not in entries or entries[entry.id].missing:
                    entries[entry.id] = entry
        return list(entries.values())

    async def describe(self, choice: EnvChoice, plugins: Sequence[str] = ()) -> EnvSpec:
        """The environment, with the bots of every worker that has this version of it.

        Where workers give one name to different code, those that have `plugins` decide.
        """
        offers, preferred = await self.offers(choice), self._having(plugins)
        first, *others = (offers[c] for c in sorted(offers, key=lambda c: c not in preferred))
        bots, code = dict.fromkeys(first.bots), first.code
        for spec in others:
            if (spec.version, spec.code.get(spec.id)) == (first.version, code.get(first.id)):
                bots, code = bots | dict.fromkeys(spec.bots), spec.code | code
        return first.model_copy(update={"bots": tuple(bots), "code": code})

    async def check_code(self, plan: AnyPlan, plugins: Sequence[str]) -> AnyPlan:
        """`plan`, with a warning if the request left open whose plug-in code plays."""
        if not plan.code:
            return plan
        if plugins and not self._having(plugins):
            message = (
                "No env worker has the plug-ins that this request names. If you edited one, "
                "connect again."
            )
            raise Unavailable("plugins_missing", message)
        specs = (await self.offers(plan.env)).values()
        notes = [
            f"Workers have different code for {name}. That of the plug-in {code} played."
            for name, code in plan.code.items()
            if code not in plugins and any(spec.code.get(name, code) != code for spec in specs)
        ]
        return plan.model_copy(update={"notes": (*plan.notes, *notes)})

    async def with_random_means(self, plan: AnyPlan) -> AnyPlan:
        """`plan`, with the means of random play. They are measured once for each environment."""
        offers = await self.offers(plan.env)
        own_code = plan.spec.code.get(plan.spec.id)
        catalog = min(offers, key=lambda each: offers[each].code.get(plan.spec.id) != own_code)
        random_play = Plan(
            env=plan.env,
            spec=offers[catalog],
            seed=0,
            greedy=False,
            max_steps=plan.max_steps,
            metrics=plan.metrics,
            players=(),
            policies=(RANDOM,),
        )
        key = (catalog, random_play.model_dump_json())
        async with self._random_play_lock(key):
            if key not in self._random_means:
                means = await self._play_randomly(catalog, random_play)
                if len(self._random_means) >= MAX_REMEMBERED:
                    self._random_means.clear()
                self._random_means[key] = means
            return plan.model_copy(update={"random_means": self._random_means[key]})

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

    async def _play_randomly(self, catalog: str, plan: Plan) -> dict[str, float]:
        try:
            return await self.call(catalog, PlayRandomly(plan))
        except Unavailable:
            raise
        except ScrimmageError:
            # An environment may fail on random actions, and still work for a trained policy.
            return {}

    def _having(self, plugins: Sequence[str]) -> set[str]:
        """The catalogs that have all of these plug-ins."""
        details = (worker.details for worker in self._node.workers(Role.env))
        return {each["catalog"] for each in details if {*plugins} <= {*each.get("plugins", ())}}

    def _workers(self, catalog: str) -> list[str]:
        return [w.id for w in self._node.workers(Role.env) if w.details["catalog"] == catalog]

    async def _catalogs(self) -> list[str]:
        return sorted({worker.details["catalog"] for worker in await self._node.require(Role.env)})

    async def _describe(self, catalog: str, choice: EnvChoice) -> EnvSpec:
        key = (catalog, choice.model_dump_json())
        if key not in self._specs:
            call = DescribeEnv(choice)
            # One worker answers. The others may soon play it, so they load it meanwhile.
            for other in self._workers(catalog)[1:]:
                await self._node.rpc.notify(other, call)
            spec = await self._node.call_any(
                Role.env, call, lambda worker: worker.id in self._workers(catalog)[:1]
            )
            if len(self._specs) >= MAX_REMEMBERED:
                self._specs.clear()
            self._specs[key] = spec
        return self._specs[key]
