"""Answers inference requests, for a policy worker and for a play loop that has its own networks."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable, too_slow
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.networks import batching, families
from scrimmage.shared.networks.batching import PendingRequest
from scrimmage.shared.networks.cache import LoadedPolicy, NetworkCache
from scrimmage.shared.runtime.allocator import return_freed_memory
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.scheduler import SHORT_SECONDS, take_turn
from scrimmage.shared.runtime.tasks import RETRY_SECONDS

LOCAL_BYTES = 256 * 2**20
"""The most memory that one job's networks may take beside its environment."""
IDLE_NETWORKS = 32
"""How many networks stay loaded after their jobs. Those of a large job are seldom played again."""


class NetworkRunner:
    def __init__(self, cache: NetworkCache, meters: Meters, deadline: float | None = None) -> None:
        """`deadline` is the most seconds that one pass may take."""
        self.cache = cache
        self._meters = meters
        self._deadline = deadline
        self._row_seconds: dict[str, float] = {}
        """What a row cost in each policy's last pass."""

    def seconds(self, request: InferenceRequest) -> float | None:
        """What its longest pass should take, or None if a network has yet to be loaded or run."""
        if any(p not in self._row_seconds or self.cache.peek(p) is None for p in request.policies):
            return None
        parts = zip(request.policies, request.counts, strict=True)
        return max(self._row_seconds[policy] * rows for policy, rows in parts)

    def unload_oldest(self, needed: Collection[str] = ()) -> None:
        """Free the memory of all networks but the `needed` ones, and those that were used last."""
        dropped = self.cache.drop_all_but_newest(IDLE_NETWORKS, needed)
        for policy_id in dropped:
            self._row_seconds.pop(policy_id, None)
        if len(dropped) >= IDLE_NETWORKS:  # The next job's networks will reuse the room of a few.
            return_freed_memory()

    def infer_now(self, request: InferenceRequest) -> InferenceReply | None:
        """The reply, from this thread. With None, `infer` must load, wait or name a fault."""
        if self.cache.any_waits(request.policies):
            return None
        loaded = {}
        for policy in request.policies:
            network = self.cache.peek(policy)
            if network is None:
                return None
            loaded[policy] = network
        began = time.perf_counter()
        try:
            reply = reply_now(request, loaded.__getitem__)
        except Exception:
            return None
        self._count(time.perf_counter() - began, len(request.observations), len(loaded))
        return reply

    async def infer(self, request: InferenceRequest) -> InferenceReply:
        """The reply to one request. It waits for weights that are out of reach."""
        while True:
            pending = PendingRequest(request)
            await self.answer([pending])
            if pending.error is None:
                return pending.reply
            if not isinstance(pending.error, Unavailable):
                raise pending.error
            await asyncio.sleep(RETRY_SECONDS)

    async def answer(self, requests: Sequence[PendingRequest]) -> None:
        """Fill in each request's reply or error, with one forward pass for each policy."""
        if len(requests) == 1 and await self._answer_alone(requests[0]):
            return
        apart = [pending for pending in requests if not await self._answer_jointly(pending)]
        for key, parts in batching.passes_of(apart).items():
            try:
                network = await self.cache.get(key.policy, key.kind)
            except Exception as error:
                batching.fail(key, parts, error)
                continue
            rows = sum(part.rows.stop - part.rows.start for part in parts)
            try:
                await self._run(partial(batching.forward, network, key, parts), [key.policy], rows)
            except TimeoutError:
                batching.fail(key, parts, self._too_slow(rows))

    async def _answer_alone(self, pending: PendingRequest) -> bool:
        """The commonest request has one loaded network, and needs no merging or splitting."""
        policies = pending.request.policies
        rows = len(pending.request.observations)
        if len(policies) > 1 or (network := self.cache.peek(policies[0])) is None:
            return False
        try:
            await self._run(partial(batching.forward_whole, network, pending), policies, rows)
        except TimeoutError:
            pending.fail(policies[0], self._too_slow(rows))
        except Exception as error:
            pending.fail(policies[0], error)
        return True

    def _too_slow(self, rows: int) -> ScrimmageError:
        return too_slow(f"A pass of {rows:,} rows", self._deadline)

    async def _answer_jointly(self, pending: PendingRequest) -> bool:
        """Returns False if the request's networks must each have a pass of their own."""
        request = pending.request
        await self._load_new(request)
        if not (joined := families.families_of(request, self.cache.peek)):
            return False
        work = partial(families.forward, joined, pending)
        try:
            await self._run(work, request.policies, len(request.observations))
        except (ScrimmageError, TimeoutError):
            return False  # Separate passes find the network that is at fault.
        return True

    async def _load_new(self, request: InferenceRequest) -> None:
        """Fetch a job's networks side by side. A failure is reported by that network's pass."""
        if len(new := {*request.policies}.difference(self._row_seconds)) > 1:
            named = zip(request.policies, request.kinds, strict=True)
            loads = [self.cache.get(policy, kind) for policy, kind in named if policy in new]
            await asyncio.gather(*loads, return_exceptions=True)

    async def _run(self, forward: Callable[[], None], policies: list[str], rows: int) -> None:
        # A long pass runs in a thread, so that heartbeats and other work go on.
        long = self._row_seconds.get(policies[0], SHORT_SECONDS) * rows >= SHORT_SECONDS
        if long and len(self._row_seconds) > 2 * len(self.cache):
            self._row_seconds.clear()
        waits = self.cache.any_waits(policies)
        # A thread's own clock leaves out its waits, but reading it costs a system call.
        timed = partial(
            _timed, forward, time.thread_time if long and not waits else time.perf_counter
        )
        seconds = await take_turn(timed, threaded=long or waits, seconds=self._deadline)
        self._row_seconds.update(dict.fromkeys(policies, seconds / rows))
        self._count(seconds, rows, len(policies))

    def _count(self, seconds: float, rows: int, passes: int) -> None:
        totals = self._meters.totals
        totals["policy.forward_seconds"] += seconds
        totals["policy.rows"] += rows
        totals["policy.passes"] += passes


def reply_now(request: InferenceRequest, network: Callable[[str], LoadedPolicy]) -> InferenceReply:
    """Answer one request on this thread. `network` gives each of its policies by their id."""
    pending = PendingRequest(request)
    if len(request.policies) == 1:
        try:
            batching.forward_whole(network(request.policies[0]), pending)
        except ScrimmageError as error:
            raise error.reworded(f"Policy {request.policies[0]}: {error}") from error.__cause__
    elif not _forward_jointly(pending, network):
        for key, parts in batching.passes_of([pending]).items():
            batching.forward(network(key.policy), key, parts)
    if pending.error:
        raise pending.error
    return pending.reply


def _forward_jointly(pending: PendingRequest, network: Callable[[str], LoadedPolicy]) -> bool:
    """Returns False if the request's networks must each have a pass of their own."""
    alike = families.families_of(pending.request, network)
    if not alike:
        return False
    try:
        families.forward(alike, pending)
    except ScrimmageError:
        return False  # Separate passes find the network that is at fault.
    return True


def _timed(forward: Callable[[], None], clock: Callable[[], float]) -> float:
    began = clock()
    forward()
    return clock() - began
