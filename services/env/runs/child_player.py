"""The worker's side of a play loop that runs in a child. The worker takes no part in a step."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from scrimmage.services.env.environments.contract import SlotError
from scrimmage.services.env.environments.isolation import play_protocol as messages
from scrimmage.services.env.environments.isolation.pool import CROWD
from scrimmage.services.env.environments.isolation.proxy import EnvProxy
from scrimmage.services.env.play.episode_batch import episode_failure
from scrimmage.services.env.play.model_turns import AskModels
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.runs.batch_sizes import BatchSizer
from scrimmage.services.env.runs.shard_player import PlayEvents
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, explained
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.jobs.trajectories import Trajectories
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.scheduler import FAVOUR_SECONDS
from scrimmage.shared.runtime.tasks import Tasks, retry_unavailable


class ChildPlayer:
    def __init__(
        self,
        env: EnvProxy,
        plan: Plan,
        sizer: BatchSizer,
        policies: PolicyClient,
        ask: AskModels,
        meters: Meters,
    ) -> None:
        self._env, self._policies, self._ask, self._meters = env, policies, ask, meters
        self.slots, self.unfinished = sizer.slots, 0
        self._tasks = Tasks()
        # A child that hangs stops reading, so a thread does the sending, in order.
        self._sender = ThreadPoolExecutor(1)
        self._stopped, self._began = False, time.monotonic()
        bus = policies.bus_url if sizer.on_bus else None
        env.hand_over(
            messages.PlayShards(env.handle, wire.dump(plan), bus, sizer.small, sizer.group)
        )

    def add(self, shard: Shard) -> None:
        self.unfinished += len(shard)
        self._send(messages.AddShard(wire.dump(shard)))

    async def run(self, events: PlayEvents) -> None:
        loop = asyncio.get_running_loop()

        def forward(name: str, fields: dict[str, Any]) -> None:
            loop.call_soon_threadsafe(self._receive, getattr(messages, name)(**fields), events)

        seeds, lengths = self._env.shared_like(messages.episode_places(len(self._env.frame.turn)))
        try:
            await asyncio.to_thread(self._env.listen, forward)
        except SlotError as error:  # The child has crashed or hung, and left these behind.
            place = seeds[error.slot], lengths[error.slot]
            raise episode_failure(self._env.spec, *place, error.cause) from None
        finally:
            self._send(messages.StopPlaying())
            self._env.expect_release()
            self._stopped = True
            self._sender.shutdown(wait=False)
            self._policies.children_waiting.pop(self, None)
            await self._tasks.cancel()

    def _receive(self, message: messages.FromChild, events: PlayEvents) -> None:
        if isinstance(message, messages.PlayReport):
            for name, amount in message.counts.items():
                self._meters.count(name, amount)
        if self._stopped:
            return
        crowded = len(self._policies.children_waiting) > CROWD
        if crowded and time.monotonic() - self._began > FAVOUR_SECONDS:
            self._env.lower_priority()
        match message:
            case messages.ShardPlayed(start, outcomes, recorded):
                trajectories = wire.load(Trajectories, recorded) if recorded else None
                events.played(start, wire.load(Outcomes, outcomes), trajectories)
            case messages.PlayReport():
                self.slots = message.slots
                self.unfinished -= message.finished
                self._policies.children_waiting[self] = message.waiting
                events.has_room()
            case messages.NeedWeights(policy):
                self._tasks.start(self._send_weights(policy))
            case messages.NeedReplies(number, call):
                self._tasks.start(self._send_replies(number, wire.load(AskModel, call)))

    async def _send_weights(self, policy: str) -> None:
        try:
            weights = await retry_unavailable(lambda: self._policies.store.weights(policy))
        except Exception as error:
            failure: ScrimmageError = explained(error)
            self._send(messages.LoadWeights(policy, b"", list(failure.args)))
        else:
            self._send(messages.LoadWeights(policy, weights))

    async def _send_replies(self, number: int, call: AskModel) -> None:
        try:
            self._send(messages.Replies(number, wire.pack(await self._ask(call))))
        except Exception as error:
            self._send(messages.Replies(number, b"", list(explained(error).args)))

    def _send(self, message: messages.ToChild) -> None:
        self._sender.submit(self._env.send, message)
