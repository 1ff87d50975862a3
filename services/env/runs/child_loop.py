"""The child's side: it plays the shards that the worker hands it, beside their environment."""

import asyncio
import gc
import itertools
import secrets
from functools import cache

import uvloop

from scrimmage.services.env.environments.isolation import play_protocol as messages
from scrimmage.services.env.environments.isolation.protocol import ChildChannel, SharedFrames
from scrimmage.services.env.environments.isolation.watched import WatchedEnv
from scrimmage.services.env.play.actors import Infer
from scrimmage.services.env.play.batch_driver import BatchDriver, episode_batch, run_here
from scrimmage.services.env.runs.batch_sizes import BatchSizer
from scrimmage.services.env.runs.shard_player import PlayEvents, ShardPlayer
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.jobs.trajectories import Trajectories
from scrimmage.shared.contracts.messages import calls
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.policies.language_models import ModelReply
from scrimmage.shared.networks.cache import NetworkCache
from scrimmage.shared.networks.runner import LOCAL_BYTES, NetworkRunner
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.rpc import Rpc
from scrimmage.shared.runtime.tasks import forever, run_until_first

REPORT_SECONDS = 0.25


@cache
def child_loop(channel: ChildChannel, shared: SharedFrames) -> "ChildLoop":
    gc.freeze()  # What has been imported lives for ever, and a full collection would walk it.
    return ChildLoop(channel, shared)


class ChildLoop:
    """It lasts as long as the child, and so do the networks that it has loaded."""

    def __init__(self, channel: ChildChannel, shared: SharedFrames) -> None:
        self._channel, self._shared, self._meters = channel, shared, Meters()
        self._loop = uvloop.new_event_loop()
        self._cache = NetworkCache(self._fetch_weights, LOCAL_BYTES)
        self._networks = NetworkRunner(self._cache, self._meters)
        self._awaited: dict[str | int, asyncio.Future[bytes]] = {}
        """What the worker was asked for: weights by their policy, and replies by a number."""
        self._numbers = itertools.count()
        self._rpc: Rpc | None = None
        self._reported = 0
        """The episodes that the worker takes to be unfinished."""

    def play(self, env: WatchedEnv, request: messages.PlayShards) -> None:
        """Return when the worker says to stop."""
        self._loop.run_until_complete(self._play(env, request))

    async def _play(self, env: WatchedEnv, request: messages.PlayShards) -> None:
        plan = wire.load(Plan, request.plan)
        batch = episode_batch(env, plan)
        seeds, lengths = self._shared.arrays_like(messages.episode_places(len(batch.episode)))
        batch.slot_state = batch.slot_state._replace(seed=seeds, length=lengths)

        bus = RedisClient(request.bus) if request.bus else None
        self._rpc = rpc = Rpc(bus, secrets.token_hex(6), self._count_unanswered) if bus else None
        infer: Infer = self._networks.infer
        if rpc:
            infer = lambda asked: rpc.call(None, calls.Infer(asked))  # noqa: E731
        sizer = BatchSizer(plan, on_bus=bus is not None, small=request.small, group=request.group)
        driver = BatchDriver(batch, infer, self._ask_model, self._meters, run_here)
        self._player = ShardPlayer(driver, sizer, self._meters, record=plan.record)
        self._reported = 0
        try:
            await run_until_first(
                self._listen(),
                self._player.run(PlayEvents(self._played, self._report)),
                forever(self._report_regularly),
                *([rpc.serve()] if rpc else []),
            )
        finally:
            self._report()
            for waiting in self._awaited.values():
                waiting.cancel()
            self._cache.drop_idle_populations(seconds=0)
            if bus:
                await bus.close()

    async def _listen(self) -> None:
        readable, descriptor = asyncio.Event(), self._channel.socket.fileno()
        is_open = True

        def receive() -> None:
            nonlocal is_open
            is_open = self._channel.receive()
            readable.set()

        self._loop.add_reader(descriptor, receive)
        self._channel.socket.setblocking(True)  # uvloop has just turned this off.
        try:
            while is_open:
                for name, fields in self._channel.inbox:
                    if name == messages.StopPlaying.__name__:
                        return
                    self._receive(getattr(messages, name)(**fields))
                await readable.wait()
                readable.clear()
        finally:
            self._loop.remove_reader(descriptor)

    def _receive(self, message: messages.ToChild) -> None:
        match message:
            case messages.AddShard(data):
                self._player.add(shard := wire.load(Shard, data))
                self._reported += len(shard)
            case messages.LoadWeights(key, data, error) | messages.Replies(key, data, error):
                if (waiting := self._awaited.pop(key, None)) and error:
                    waiting.set_exception(ScrimmageError(*error))
                elif waiting:
                    waiting.set_result(data)

    async def _fetch_weights(self, policy: str) -> bytes:
        return await self._ask_worker(policy, messages.NeedWeights(policy))

    async def _ask_model(self, call: AskModel) -> list[ModelReply]:
        need = messages.NeedReplies(next(self._numbers), wire.dump(call))
        return wire.read(call.reply_type, wire.unpack(await self._ask_worker(need.number, need)))

    async def _ask_worker(self, key: str | int, need: messages.FromChild) -> bytes:
        self._awaited[key] = self._loop.create_future()
        self._channel.send(need)
        try:
            return await self._awaited[key]
        finally:
            self._awaited.pop(key, None)

    def _played(self, start: int, outcomes: Outcomes, recorded: Trajectories | None) -> None:
        self._report()
        data = wire.dump(recorded) if recorded else None
        self._channel.send(messages.ShardPlayed(start, wire.dump(outcomes), data))

    def _report(self) -> None:
        finished, self._reported = self._reported - self._player.unfinished, self._player.unfinished
        waiting = self._rpc.ages() if self._rpc else []
        totals = self._meters.totals
        self._channel.send(messages.PlayReport(self._player.slots, finished, waiting, dict(totals)))
        totals.clear()

    async def _report_regularly(self) -> None:
        await asyncio.sleep(REPORT_SECONDS)
        self._report()

    def _count_unanswered(self) -> None:
        self._meters.count("env.unanswered_questions")
