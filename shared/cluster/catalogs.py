"""Asks env workers what they can play. One worker is asked for each distinct catalog."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache

from scrimmage.shared.admission.directory import AnyPlan, random_plan
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.calls import (
    Call,
    DescribeEnv,
    ListEnvs,
    PlayRandomly,
    Reply,
)
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node

MAX_REMEMBERED = 1024


class Catalogs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._specs: dict[tuple[str, str], EnvSpec] = {}
        self._describing: dict[tuple[str, str], asyncio.Task[EnvSpec]] = {}
        self._random_means: dict[str, dict[str, float]] = {}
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
        offers = await self.offers(choice, plugins)
        preferred = self._having(plugins)
        first, *others = (offers[c] for c in sorted(offers, key=lambda c: c not in preferred))
        merged = first
        for spec in others:
            if _identity(spec) == _identity(first):
                merged = _with_bots_of(spec, merged)
        return merged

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
        rivals = [plan.objection_to(spec) for spec in specs]
        if not plugins and any(each and each.code == "other_workspace" for each in rivals):
            notes.append(
                "Several commands have these plug-ins, each with its own folder and variables. "
                "Give `plugins` to choose between them."
            )
        return plan.model_copy(update={"notes": (*plan.notes, *notes)})

    async def with_random_means(self, plan: AnyPlan) -> AnyPlan:
        """`plan`, with the means of random play. They are measured once for each environment."""
        # The spec tells apart libraries' versions, plug-ins' code and renewals after a change.
        key = random_plan(plan, plan.spec).model_dump_json()
        async with self._random_play_lock(key):
            if key not in self._random_means:
                offers = await self.offers(plan.env)
                catalog = min(offers, key=lambda c: _identity(offers[c]) != _identity(plan.spec))
                means = await self._play_randomly(catalog, random_plan(plan, offers[catalog]))
                if len(self._random_means) >= MAX_REMEMBERED:
                    self._random_means.clear()
                self._random_means[key] = means
            return plan.model_copy(update={"random_means": self._random_means[key]})

    async def offers(self, choice: EnvChoice, plugins: Sequence[str] = ()) -> dict[str, EnvSpec]:
        """The environment's description in each catalog that has it. There is at least one.

        If it fails in the workers that have `plugins`, others' by its name do not stand in for it.
        """
        offers = {}
        refusals = {}
        # A worker with a new plug-in may have started since the last refresh.
        await self._node.refresh_workers()
        for catalog in await self._catalogs():
            try:
                offers[catalog] = await self._describe(catalog, choice)
            except ScrimmageError as error:
                refusals[catalog] = error
        own = self._having(plugins) if plugins else set()
        if not own & offers.keys():
            for catalog in own & refusals.keys():
                if refusals[catalog].code != "unknown_env":
                    raise refusals[catalog]
        if not offers:
            raise min(
                refusals.values(),
                key=lambda e: (not isinstance(e, Unavailable), e.code == "unknown_env"),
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
        """The catalogs that have all of these digests, each of a plug-in or a workspace."""
        workspaces = {}
        for worker in self._node.workers(Role.env):
            workspace = worker.details.get("workspace", "")
            if {*plugins} <= {*worker.details.get("plugins", ()), workspace}:
                workspaces[worker.details["catalog"]] = workspace
        # A request that names no command's workspace goes to the workers that serve everyone.
        return {catalog for catalog, owner in workspaces.items() if not owner} or set(workspaces)

    def _workers(self, catalog: str) -> list[str]:
        return [w.id for w in self._node.workers(Role.env) if w.details["catalog"] == catalog]

    async def _catalogs(self) -> list[str]:
        return sorted({worker.details["catalog"] for worker in await self._node.require(Role.env)})

    async def _describe(self, catalog: str, choice: EnvChoice) -> EnvSpec:
        """Foreign code may depend on a file that has changed, so a worker is asked every time."""
        key = (catalog, choice.model_dump_json())
        if (known := self._specs.get(key)) and known.trusted:
            return known
        if key not in self._describing:  # A ranking's players all ask at once.
            self._describing[key] = asyncio.create_task(self._ask_for_spec(key, choice))
        return await asyncio.shield(self._describing[key])

    async def _ask_for_spec(self, key: tuple[str, str], choice: EnvChoice) -> EnvSpec:
        catalog = key[0]
        call = DescribeEnv(choice)
        try:
            if key not in self._specs:
                # One worker answers. The others may soon play it, so they load it meanwhile.
                for other in self._workers(catalog)[1:]:
                    await self._node.rpc.notify(other, call)
            spec = await self._node.call_any(
                Role.env, call, lambda worker: worker.id in self._workers(catalog)[:1]
            )
        finally:
            del self._describing[key]
        if len(self._specs) >= MAX_REMEMBERED:
            self._specs.clear()
        self._specs[key] = spec
        return spec


def _identity(spec: EnvSpec) -> tuple[str | None, ...]:
    """What is equal where two workers have the same environment."""
    code = spec.code.get(spec.id)
    return spec.version, code, code and spec.workspaces.get(spec.id)


def _with_bots_of(other: EnvSpec, spec: EnvSpec) -> EnvSpec:
    """`spec`, with the bots that only `other` has."""
    new = [name for name in other.bots if name not in spec.bots]
    workspaces = {name: other.workspaces[name] for name in new if name in other.workspaces}
    merged = {
        "bots": (*spec.bots, *new),
        "logged_bots": (*spec.logged_bots, *(name for name in new if name in other.logged_bots)),
        "code": other.code | spec.code,
        "workspaces": spec.workspaces | workspaces,
    }
    return spec.model_copy(update=merged)
