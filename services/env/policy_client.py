"""Has networks act, in this process or on the bus, and tracks whether the bus is served."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.jobs.machines import OWN_CPU, UNKNOWN_DEVICE, Machine
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import Inference, InferenceReply, InferenceRequest
from scrimmage.shared.contracts.messages.calls import Infer
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.networks.cache import NetworkCache
from scrimmage.shared.networks.loaders.installed import installed
from scrimmage.shared.networks.runner import LOCAL_BYTES, NetworkRunner
from scrimmage.shared.runtime import heartbeats, inference
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node, heartbeat_lifetime
from scrimmage.shared.runtime.rpc import Rpc
from scrimmage.shared.runtime.settings import MB, settings
from scrimmage.shared.runtime.tasks import RETRY_SECONDS, forever, run_until_first
from scrimmage.shared.runtime.this_machine import cpu_device, this_machine
from scrimmage.shared.store.policies import PolicyStore

SMALL_NETWORK_BYTES = 16 * MB
"""A larger network's pass costs far more than a trip on the bus, so it is not worth a copy."""
GROUP_SHARE = 0.75
"""How much of the cache a group of one job's networks fills."""
DEVICE_GONE = "device_gone"


class InferenceRoute(NamedTuple):
    inference: Inference | None
    """Where a plan's networks run, if it has any."""
    group: int | None = None
    """How many of them to play at once, if they do not all fit in the cache."""


class PolicyClient:
    def __init__(
        self, node: Node, local: NetworkRunner | None = None, own_graphs: bool = False
    ) -> None:
        """`local` is the policy role's runner, if small networks may run in this process.

        With `own_graphs`, only small ONNX graphs run here. That is for a machine whose one policy
        worker has a GPU, which graphs cannot use.
        """
        self.store = PolicyStore(node)
        self.bus_url = node.bus.url
        self._own_graphs = own_graphs
        if own_graphs:
            cache = NetworkCache(self.store.weights, settings().network_cache_bytes)
            local = NetworkRunner(cache, node.meters, settings().call_seconds)
        self._local = local
        self.children_waiting: dict[tuple[str, object], list[float]] = {}
        """The ages of the requests that each child has on the bus, by its job and its player."""
        self._node = node
        self._bus = node.bus
        self._meters = node.meters
        self._rpc = Rpc(node.bus, f"{node.id}:inference", on_timeout=self._count_unanswered)
        self._served = True
        self._served_at = time.monotonic()
        self._bus_devices = [UNKNOWN_DEVICE]
        """The kinds of device that last listened on the bus. This worker prefers the first."""
        self.bus_changed = asyncio.Event()
        """Set, and then replaced, when the bus gets other devices or `bus_is_unserved` changes."""
        self.bus_is_unserved = False
        """Whether this bus has had no policy worker for a lease's time, and another has one."""
        node.reporters.append(self._report)

    async def serve(self) -> None:
        await run_until_first(self._rpc.serve(), forever(self._check_served))

    async def route(self, plan: Plan) -> InferenceRoute:
        if not plan.uses_networks:
            return InferenceRoute(None)
        ids = {policy.id for policy in plan.policies if policy.traits.stored}
        records = await asyncio.gather(*map(self.store.get, ids))
        loaders = {stored.info.network.loader for stored in records} - {""}
        has_loaders = not loaders or loaders <= {loader.key for loader in installed()}
        may_be_local = self._local is not None and has_loaders
        if self._own_graphs:
            has_population = any(policy.kind is PolicyKind.POPULATION for policy in plan.policies)
            may_be_local = not has_population and all(each.info.network.graph for each in records)
        sizes = [stored.size for stored in records]
        # A loaded network holds about three times its weights.
        total = 3 * sum(sizes)
        largest = max(sizes, default=0)
        if total > (cache := settings().network_cache_bytes) and len(ids) > len(plan.spec.sides):
            # On the bus, every env worker's group must fit in each policy worker's cache.
            local = may_be_local and plan.spec.trusted and not plan.code
            askers = await self._node.heartbeats.count(heartbeats.on_bus(str(self._bus)))
            room = GROUP_SHARE * cache / (1 if local else max(askers, 1))
            return InferenceRoute("local" if local else "bus", max(int(room / 3 / largest), 1))
        local = may_be_local and total <= LOCAL_BYTES and largest <= SMALL_NETWORK_BYTES
        return InferenceRoute("local" if local else "bus")

    async def machines(self, route: InferenceRoute) -> list[Machine]:
        """Each kind of machine as which this worker can play such a plan, the preferred first."""
        if route.inference == "bus":
            await self._read_devices()
            return [this_machine(device) for device in self._bus_devices]
        return [this_machine(OWN_CPU if route.inference else None)]

    async def raise_when_gone(self, machine: Machine) -> None:
        """Raise once the bus has only other devices, so that nobody would answer `machine`."""
        while machine.device == UNKNOWN_DEVICE or machine.device in self._bus_devices:
            await self.bus_changed.wait()
        raise Unavailable(DEVICE_GONE, "The policy workers that played these episodes have gone.")

    def asking(
        self, where: Inference | None, queue: str = inference.COMMON_QUEUE
    ) -> Callable[[InferenceRequest], Awaitable[InferenceReply]]:
        """What a `BatchDriver` in this process calls, for a plan with this route."""
        if self._local and where == "local":
            return self._local.infer
        return partial(self.ask, queue=queue)

    def unload_oldest(self) -> None:
        """Free the networks of jobs that have ended, if they ran in this process."""
        if self._local:
            self._local.unload_oldest()

    async def ask(
        self, request: InferenceRequest, queue: str = inference.COMMON_QUEUE
    ) -> InferenceReply:
        """The reply, however often the request is lost. Raises what the policy raised."""
        try:
            return await self._rpc.call(None, Infer(request), queue=queue)
        except asyncio.CancelledError:
            if self.bus_is_unserved:
                self._count_unanswered()
            raise

    async def _read_devices(self) -> None:
        try:
            devices = await inference.devices(self._bus)
        except Unavailable:
            devices = []
        self._served = bool(devices)
        if not devices:
            return
        self._served_at = time.monotonic()
        names = [OWN_CPU if device == cpu_device() else device for device in devices]
        # Each worker has an order of its own, which spreads the workers over the kinds.
        names.sort(key=lambda name: hashlib.sha256(f"{self._node.id} {name}".encode()).digest())
        if names != self._bus_devices:
            self._bus_devices = names
            self._signal_change()

    def _signal_change(self) -> None:
        self.bus_changed.set()
        self.bus_changed = asyncio.Event()

    async def _check_served(self) -> None:
        await self._read_devices()
        is_overdue = time.monotonic() - self._served_at > heartbeat_lifetime()
        # If no other bus is served, jobs go on asking here. A request that kills policy workers is
        # then counted against its job.
        before = self.bus_is_unserved
        self.bus_is_unserved = is_overdue and await self._others_are_served()
        if self.bus_is_unserved != before:
            self._signal_change()
        await asyncio.sleep(HEARTBEAT_SECONDS if self._served else RETRY_SECONDS)

    async def _others_are_served(self) -> bool:
        return bool(await self._node.heartbeats.read(heartbeats.ON_SERVED_BUS, most=1))

    def _count_unanswered(self) -> None:
        self._meters.count("env.unanswered_questions")

    def _report(self) -> WorkerDetails:
        ages = self._rpc.ages() + [age for each in self.children_waiting.values() for age in each]
        lag = max(ages, default=0.0)
        return WorkerDetails(
            questions=len(ages),
            question_lag=lag,
            bus_served=self._served,
            bus_device=self._bus_devices[0],
            machine=this_machine().host_key,
        )


def queue_of(machine: Machine) -> str:
    """The queue on the bus that only policy workers with the machine's device read."""
    if machine.device in (None, UNKNOWN_DEVICE):
        return inference.COMMON_QUEUE
    return inference.queue_on(cpu_device() if machine.device == OWN_CPU else str(machine.device))
