"""The env role: play every job that this worker can, and describe its environments."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.exploits.exploiter import Exploiter
from scrimmage.services.env.hosting import EnvOrder, Handlers, InChild, hosted
from scrimmage.services.env.log_client import log_handlers
from scrimmage.services.env.model_client import asking_workers
from scrimmage.services.env.play.batch_driver import check_playable, compile_kernels, hosted_driver
from scrimmage.services.env.policy_client import InferenceRoute, PolicyClient, queue_of
from scrimmage.services.env.replays.replayer import Replayer
from scrimmage.services.env.runs.batch_sizes import BatchSizer
from scrimmage.services.env.runs.child_loop import ChildLoop, FetchWeights
from scrimmage.services.env.runs.child_player import ChildPlayer
from scrimmage.services.env.runs.job_limit import JobLimit
from scrimmage.services.env.runs.machine_check import MachineCheck
from scrimmage.services.env.runs.random_play import random_means
from scrimmage.services.env.runs.samples import Samples
from scrimmage.services.env.runs.shard_player import PlaysShards, ShardPlayer
from scrimmage.services.env.runs.shard_runner import ShardRunner
from scrimmage.services.env.runs.takeover import may_take_over
from scrimmage.services.env.sessions.manager import SessionManager
from scrimmage.shared.contracts.environments.specs import EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable, explained
from scrimmage.shared.contracts.jobs.documents import with_player_names
from scrimmage.shared.contracts.jobs.machines import UNKNOWN_DEVICE, Machine
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import Inference, Outcomes
from scrimmage.shared.contracts.messages.calls import (
    DescribeEnv,
    ExploitPolicy,
    ListEnvs,
    PlayRandomly,
    RenderEpisode,
)
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.messages.spot_checks import PlaySample, RenewProcesses
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.networks.runner import NetworkRunner
from scrimmage.shared.runtime.attempts import Attempts
from scrimmage.shared.runtime.logs import current_job
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.redis_client import IDLE_SECONDS
from scrimmage.shared.runtime.scheduler import Share, current_share
from scrimmage.shared.runtime.tasks import (
    Tasks,
    forever,
    retry_unavailable,
    run_until_first,
    wait_or_timeout,
)
from scrimmage.shared.runtime.this_machine import this_machine
from scrimmage.shared.store.jobs.notifier import ANY_JOB, JobNotifier
from scrimmage.shared.store.jobs.records import Job, JobStore

log = logging.getLogger(__name__)

SMALL_EPISODES = 256
TURN_SECONDS = 0.5
"""How long a job goes on leasing shards while another job waits under the `JobLimit`."""
RECHECK_SECONDS = 5


class EnvWorker:
    def __init__(
        self,
        node: Node,
        catalog: Catalog,
        networks: NetworkRunner | None = None,
        own_graphs: bool = False,
    ) -> None:
        """With `networks`, small networks run beside their environments and not on the bus.

        With `own_graphs`, only small ONNX graphs run beside their environments.
        """
        self._node = node
        self._catalog = catalog
        self._jobs = JobStore(node)
        self._policies = PolicyClient(node, networks, own_graphs)
        self._sessions = SessionManager(node, catalog, self._policies)
        self._notifier = JobNotifier(node.store, Role.env)
        self._tasks = Tasks()
        self._job_tasks: dict[str, asyncio.Task[None]] = {}
        self._refused: dict[str, str] = {}
        self._attempts = Attempts(node, Role.env)
        self._job_limit = JobLimit()
        self._small_job_limit = JobLimit()
        """Small jobs are counted apart, so that they never wait for a slow job's shard to end."""
        node.reporters.append(
            lambda: WorkerDetails(
                catalog=catalog.fingerprint, workspace=catalog.workspace, refused=self._refused
            )
        )
        self._samples = Samples(catalog, self._policies, self._sample_player)
        self._machine_check = MachineCheck(
            node, self._samples, self._attempts, self._tasks, self._refused
        )
        node.rpc.handle(PlaySample, self._samples.play)
        node.rpc.handle(
            RenewProcesses, lambda call: asyncio.to_thread(catalog.renew, call.occasion)
        )
        node.rpc.handle(ListEnvs, self._list_envs)
        node.rpc.handle(DescribeEnv, self._describe_env)
        node.rpc.handle(PlayRandomly, self._play_randomly)
        node.rpc.handle(ExploitPolicy, Exploiter(catalog, self._policies.store).exploit)
        node.rpc.handle(RenderEpisode, Replayer(catalog, self._policies, node.meters).replay)

    async def serve(self) -> None:
        with self._notifier.listen(ANY_JOB) as self._jobs_changed:
            try:
                serving = (
                    part.serve() for part in (self._notifier, self._policies, self._sessions)
                )
                await run_until_first(*serving, forever(self._watch_jobs))
            finally:
                await self._tasks.cancel()
                await asyncio.to_thread(self._catalog.close)

    async def _list_envs(self, _: ListEnvs) -> list[EnvEntry]:
        return await asyncio.to_thread(self._catalog.entries)

    async def _describe_env(self, call: DescribeEnv) -> EnvSpec:
        return await asyncio.to_thread(self._catalog.describe, call.choice)

    async def _play_randomly(self, call: PlayRandomly) -> dict[str, float]:
        sizer = BatchSizer(call.plan, on_bus=False)
        async with self._player("", call.plan, sizer, "local", this_machine()) as player:
            return await random_means(player, call.plan)

    async def _watch_jobs(self) -> None:
        running = await self._jobs.running()
        if self._job_tasks and not running:
            self._policies.unload_oldest()
        for job_id in self._job_tasks.keys() - running:
            self._job_tasks.pop(job_id).cancel()
            self._refused.pop(job_id, None)
        for job_id in running:
            if job_id not in self._job_tasks or self._job_tasks[job_id].done():
                self._job_tasks[job_id] = self._tasks.start(self._play_job(job_id))
        await wait_or_timeout(self._jobs_changed, 1 if running else IDLE_SECONDS)

    async def _play_job(self, job_id: str) -> None:
        current_job.set(job_id)
        job = await self._jobs.find(job_id)
        if job is None:
            return
        plan = job.plan
        if plan is None:
            # A comparison or a sweep plays through its runs. If this task ended, the job's large
            # record would be read again whenever one of those runs changed.
            await asyncio.Future()
            return
        try:
            await self._check_playable(job_id, plan)
        except ScrimmageError as error:
            self._refused[job_id] = error.message
            if error.status < 500:
                await asyncio.Future()  # Refuse it until it ends, which cancels this task.
            await asyncio.sleep(RECHECK_SECONDS)  # The check itself failed, so try it again.
            return
        self._refused.pop(job_id, None)
        small = _is_small(job, plan)
        share = Share(self._node.scheduler)
        current_share.set(share)
        try:
            with self._node.scheduler.favouring(share) if small else nullcontext():
                route = await self._policies.route(plan)
                while True:
                    await self._play_until_bus_changes(job_id, plan, route, small)
        except Unavailable:
            raise
        except Exception as error:
            failure = with_player_names(explained(error), plan)
            log.warning("Failed: %s", failure)
            await retry_unavailable(lambda: self._jobs.fail(job_id, failure))

    async def _play_until_bus_changes(
        self, job_id: str, plan: Plan, route: InferenceRoute, small: bool
    ) -> None:
        """Play until the bus's devices change, since they decide this worker's kind of machine."""
        machines = await self._policies.machines(route)
        if route.inference != "bus":
            await self._play_as(machines, job_id, plan, route, small)
        elif self._policies.bus_is_unserved:  # Workers on other buses must get the shards.
            await self._policies.bus_changed.wait()
        else:
            playing = self._play_as(machines, job_id, plan, route, small)
            await run_until_first(playing, self._policies.bus_changed.wait())

    async def _play_as(
        self, machines: list[Machine], job_id: str, plan: Plan, route: InferenceRoute, small: bool
    ) -> None:
        """Take turns at the job, as one of these kinds of machine, until cancelled."""
        machine = await self._machine_check.allowed_kind(job_id, plan, machines)
        async with self._attempts.of(job_id, partial(self._jobs.episodes_done, job_id)):
            if plan.spec.trusted:
                # Compile before leasing, so that no leased shard waits for the compiler.
                await asyncio.to_thread(compile_kernels)
            with self._notifier.listen(job_id) as changed:
                while True:
                    if not await self._take_turn(job_id, plan, route, changed, small, machine):
                        await wait_or_timeout(changed, 1)

    async def _check_playable(self, job_id: str, plan: Plan) -> None:
        try:
            await asyncio.to_thread(check_playable, self._catalog, plan)
        except ScrimmageError as error:
            if error.code != "other_workspace":
                raise
            self._refused[job_id] = error.message
            if not await may_take_over(self._node, self._samples, job_id, plan):
                raise

    async def _take_turn(
        self,
        job_id: str,
        plan: Plan,
        route: InferenceRoute,
        changed: asyncio.Event,
        small: bool,
        machine: Machine,
    ) -> bool:
        """Play until the job is idle or must let another play. Returns whether it had a shard."""

        async def label(outcomes: Outcomes) -> None:
            if machine.device == UNKNOWN_DEVICE:
                # It is not known which device played them. The bus's change cancels this task,
                # and they are played again.
                await self._policies.machines(route)
                await asyncio.Future()
            outcomes.inference = route.inference
            outcomes.machine = machine

        limit = self._small_job_limit if small else self._job_limit
        async with limit.take():
            turn_ends = time.monotonic() + TURN_SECONDS
            runner = ShardRunner(
                self._node,
                job_id,
                lambda: limit.waiting > 0 and time.monotonic() > turn_ends,
                label,
            )
            if leased := await runner.lease():
                playing = self._play(job_id, runner, plan, route, changed, small, machine)
                await run_until_first(runner.keep_leases(), playing)
            return leased

    async def _play(
        self,
        job_id: str,
        runner: ShardRunner,
        plan: Plan,
        route: InferenceRoute,
        changed: asyncio.Event,
        small: bool,
        machine: Machine,
    ) -> None:
        inference = route.inference
        sizer = BatchSizer(plan, on_bus=inference == "bus", small=small, group=route.group)
        async with self._player(job_id, plan, sizer, inference, machine) as player:
            await runner.run(player, changed)

    @asynccontextmanager
    async def _sample_player(
        self, plan: Plan, route: InferenceRoute, machine: Machine
    ) -> AsyncIterator[PlaysShards]:
        inference, group = route
        sizer = BatchSizer(plan, on_bus=inference == "bus", group=group)
        async with self._player("", plan, sizer, inference, machine) as player:
            yield player

    @asynccontextmanager
    async def _player(
        self,
        job_id: str,
        plan: Plan,
        sizer: BatchSizer,
        inference: Inference | None,
        machine: Machine,
    ) -> AsyncIterator[PlaysShards]:
        """Open the plan's environment, and give what plays shards in it."""
        meters = self._node.meters
        queue = queue_of(machine)
        order = EnvOrder(plan.env, sizer.capacity, plan.policies)
        handlers: Handlers = {
            AskModel: asking_workers(self._node, job_id),
            FetchWeights: self._fetch_weights,
            **log_handlers(self._node, job_id),
        }

        def build_player(host: Host) -> ShardPlayer:
            driver = hosted_driver(host, plan, infer=self._policies.asking(inference, queue))
            return ShardPlayer(driver, sizer, meters, record=plan.record)

        bus_url = self._policies.bus_url if sizer.on_bus else None
        build_loop = partial(ChildLoop, plan, sizer, bus_url, queue)
        build: Any = build_player if order.is_trusted else build_loop
        async with hosted(self._catalog, order, build, handlers, meters) as player:
            if isinstance(player, InChild):
                # A plug-in may hold a licence or a file until it is closed. A library's holds none.
                player.keeps_copies = plan.spec.id not in plan.spec.code and plan.spec.deterministic
                yield ChildPlayer(player, sizer.slots, self._policies, plan.parent or job_id)
            else:
                yield player.loop

    async def _fetch_weights(self, call: FetchWeights) -> bytes:
        return await retry_unavailable(lambda: self._policies.store.weights(call.policy))


def _is_small(job: Job, plan: Plan) -> bool:
    """Whether the job has so little to compute that it spends most of its time waiting."""
    return plan.step_cost != "costly" and 0 < (job.request.scheduled(plan) or 0) <= SMALL_EPISODES
