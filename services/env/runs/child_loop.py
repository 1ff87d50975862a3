"""A run's play loop in a child: it plays the shards that the worker adds, and reports on them."""

import asyncio
import gc
import secrets
from dataclasses import dataclass, replace
from functools import cache

from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.play.batch_driver import hosted_driver, run_here
from scrimmage.services.env.runs.batch_sizes import BatchSizer
from scrimmage.services.env.runs.shard_player import PlayEvents, ShardPlayer
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.jobs.trajectories import Trajectories
from scrimmage.shared.contracts.messages.batches import (
    InferenceReply,
    InferenceRequest,
    Outcomes,
    Shard,
)
from scrimmage.shared.contracts.messages.calls import Call, Infer
from scrimmage.shared.networks.cache import NetworkCache
from scrimmage.shared.networks.runner import LOCAL_BYTES, NetworkRunner
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.tasks import run_until_first, wait_or_timeout

REPORT_SECONDS = 0.25


@dataclass
class FetchWeights(Call[bytes]):
    policy: str


@dataclass
class PlayedShard:
    start: int
    outcomes: Outcomes
    recorded: Trajectories | None


@dataclass
class PlayReport:
    played: list[PlayedShard]
    """The shards that were completed since the last report."""
    ended: int
    """How many episodes have ended in all."""
    slots: int
    request_ages: list[float]
    """For each inference request on the bus that has no reply yet."""


class _ChildNetworks:
    """A child's networks, which stay loaded from one run to the next."""

    host: Host
    """That of the current run, whose worker has the weights."""

    def __init__(self, meters: Meters) -> None:
        cache = NetworkCache(lambda policy: self.host.ask(FetchWeights(policy)), LOCAL_BYTES)
        self.runner = NetworkRunner(cache, meters)


@cache
def _networks_of_child(meters: Meters) -> _ChildNetworks:
    gc.freeze()  # What has been imported lives for ever, and a full collection would walk it.
    return _ChildNetworks(meters)


class ChildLoop:
    def __init__(
        self, plan: Plan, sizer: BatchSizer, bus_url: str | None, queue: str, host: Host
    ) -> None:
        """With a `bus_url`, the readers of `queue` run the networks. Without one, they run here."""
        networks = _networks_of_child(host.meters)
        networks.host = host
        self._networks = networks.runner
        self._networks.unload_oldest(needed={policy.id for policy in plan.policies})
        self._bus = _BusInference(bus_url, queue, host.meters) if bus_url else None
        self._host = host
        self._run_steps = None
        if self._bus or plan.uses_models or plan.restartable:
            driver = hosted_driver(host, plan, infer=(self._bus or self._networks).infer)
        else:
            # No step waits for another process, so the event loop is paused for many at a time.
            # Stopping and starting it would cost as much as the rest of a small batch's step.
            self._run_steps = host.run_foreign
            driver = hosted_driver(replace(host, run_foreign=run_here), plan, infer=self._infer)
        self._player = ShardPlayer(driver, sizer, host.meters, record=plan.record)
        self._added = 0
        self._played: list[PlayedShard] = []
        self._has_news = asyncio.Event()

    async def play(self) -> None:
        """Play what is added, until cancelled."""
        playing = self._player.run(PlayEvents(self._keep, self._has_news.set), self._run_steps)
        try:
            await (run_until_first(playing, self._bus.serve()) if self._bus else playing)
        finally:
            self._networks.cache.drop_idle_populations(seconds=0)

    async def add(self, shards: list[Shard]) -> None:
        for shard in shards:
            self._added += len(shard)
            self._player.add(shard)

    async def next_report(self) -> PlayReport:
        """It comes as soon as a shard is complete or there is room for another."""
        await wait_or_timeout(self._has_news, REPORT_SECONDS)
        played = self._played
        self._played = []
        ages = self._bus.rpc.ages() if self._bus else []
        return PlayReport(played, self._added - self._player.unfinished, self._player.slots, ages)

    async def _infer(self, request: InferenceRequest) -> InferenceReply:
        assert self._host.wait
        networks = self._networks
        return networks.infer_now(request) or self._host.wait(networks.infer(request))

    def _keep(self, start: int, outcomes: Outcomes, recorded: Trajectories | None) -> None:
        self._played.append(PlayedShard(start, outcomes, recorded))
        self._has_news.set()


class _BusInference:
    """The child's own connection to the bus, so that the worker takes no part in a step."""

    def __init__(self, url: str, queue: str, meters: Meters) -> None:
        # Most children never use the bus, and start sooner without the Redis client.
        from scrimmage.shared.runtime.redis_client import RedisClient
        from scrimmage.shared.runtime.rpc import Rpc

        self._redis = RedisClient(url)
        self._queue = queue
        self.rpc = Rpc(
            self._redis, secrets.token_hex(6), lambda: meters.count("env.unanswered_questions")
        )

    async def infer(self, request: InferenceRequest) -> InferenceReply:
        return await self.rpc.call(None, Infer(request), queue=self._queue)

    async def serve(self) -> None:
        try:
            await self.rpc.serve()
        finally:
            await self._redis.close()
