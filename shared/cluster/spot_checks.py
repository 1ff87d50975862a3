"""Has env workers play the episodes of a spot check."""

import asyncio
from contextlib import suppress

from scrimmage.shared.cluster.catalogs import Catalogs
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.heartbeats import Worker
from scrimmage.shared.contracts.messages.spot_checks import PlayedSample, PlaySample, RenewProcesses
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import gather_or_cancel


class SamplePlayer:
    """Plays samples for one job, on the workers that will play the job itself."""

    def __init__(self, node: Node, job_id: str, plan: Plan) -> None:
        self._node = node
        self._plan = plan
        self._renewal = RenewProcesses(plan.parent or job_id)
        self._catalogs: set[str] = set()

    async def play(self, call: PlaySample) -> PlayedSample:
        """Raises Unavailable if no worker can play the job now."""
        if not self._catalogs:
            await self._prepare_workers()
        return await self._node.call_any(Role.env, call, self._can_play)

    async def play_on_each_kind(self, call: PlaySample) -> list[PlayedSample]:
        """Play it once on each kind of machine that could be given the job."""

        async def play_on(kind: tuple[object, ...]) -> PlayedSample:
            return await self._node.call_any(
                Role.env, call, lambda worker: self._can_play(worker) and _kind(worker) == kind
            )

        if not self._catalogs:
            await self._prepare_workers()
        workers = await self._node.require(Role.env)
        kinds = {_kind(worker) for worker in workers if self._can_play(worker)}
        if len(kinds) <= 1:
            return [await self.play(call)]
        return await gather_or_cancel(map(play_on, kinds))

    def _can_play(self, worker: Worker) -> bool:
        return worker.details["catalog"] in self._catalogs

    async def _prepare_workers(self) -> None:
        plan = self._plan
        try:
            offers = await Catalogs(self._node).offers(plan.env)
        except ScrimmageError as error:
            raise Unavailable("no_worker", error.message) from None
        objections = {catalog: plan.objection_to(spec) for catalog, spec in offers.items()}
        self._catalogs = {catalog for catalog, objection in objections.items() if not objection}
        if not self._catalogs:
            raise Unavailable("no_worker", f"No env worker can play it. {objections.popitem()[1]}")
        # A library's cheap games, such as CartPole, read no file, and take less time to play than
        # a new process takes to start.
        if plan.code or plan.step_cost != "cheap":
            workers = self._node.workers(Role.env)
            able = [worker.id for worker in workers if self._can_play(worker)]
            await asyncio.gather(*map(self._renew, able))

    async def _renew(self, worker: str) -> None:
        with suppress(Unavailable):  # A worker that has stopped holds nothing old.
            await self._node.call(worker, self._renewal)


def _kind(worker: Worker) -> tuple[object, ...]:
    """A worker's kind of machine. The policy role counts, since it runs small networks itself."""
    return worker.details["machine"], worker.details["bus_device"], Role.policy in worker.roles
