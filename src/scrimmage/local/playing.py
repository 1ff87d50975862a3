"""Runs the play loop on the calling thread, with no event loop.

A notebook's own event loop is running on that thread, and a second one cannot start there. The play
loop's coroutines wait only for other processes, so here they run to their end when they are called.
"""

import math
import time

from scrimmage.local.inputs import Inputs
from scrimmage.services.env.environments.adapters.global_random import GENERATORS
from scrimmage.services.env.play.batch_driver import BatchDriver, episode_batch, run_here
from scrimmage.services.env.runs.batch_sizes import BatchSizer
from scrimmage.services.env.runs.served_episodes import POLL_SECONDS, UnkeptLog
from scrimmage.services.env.runs.shard_player import PlayEvents, ShardPlayer
from scrimmage.shared.contracts.jobs.machines import OWN_CPU
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import (
    InferenceReply,
    InferenceRequest,
    Outcomes,
    Shard,
)
from scrimmage.shared.networks.network import Network
from scrimmage.shared.networks.runner import reply_now
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.tasks import run_now
from scrimmage.shared.runtime.this_machine import this_machine

LEAST_COPIES = 16
"""The usual ten episodes fit in one batch. `Players` gives a slow environment fewer at once."""


class LocalPlayer:
    """Plays a plan's shards in one batch of its environment. Close it after use."""

    def __init__(self, inputs: Inputs, plan: Plan) -> None:
        self.step_seconds = math.inf
        """What one step of one episode has lately cost."""
        self._inputs = inputs
        self._inference = "local" if plan.uses_networks else None
        self._machine = this_machine(OWN_CPU if plan.uses_networks else None)
        self._networks: dict[str, Network] = {}
        self._meters = Meters()
        # An environment that draws from the global generators has them seeded for each episode.
        names = plan.spec.habits.global_random
        self._callers_random_states = {name: GENERATORS[name].get() for name in names}
        sizer = BatchSizer(plan, on_bus=False, least=LEAST_COPIES)
        self._env = inputs.make(plan, sizer.capacity)
        batch = episode_batch(self._env, plan)
        driver = BatchDriver(batch, self._infer, UnkeptLog().answer, self._meters, run=run_here)
        self._player = ShardPlayer(driver, sizer, self._meters, record=False)

    @property
    def slots(self) -> int:
        """How many episodes it would now like to play at once."""
        return self._player.slots

    @property
    def unfinished(self) -> int:
        """How many of the episodes that it was given have not ended."""
        return self._player.unfinished

    def add(self, shard: Shard) -> None:
        self._player.add(shard)

    def advance(self) -> dict[int, Outcomes]:
        """Play for a moment. Returns the outcomes of each shard that ended, by its start."""
        played: dict[int, Outcomes] = {}

        def collect(start: int, outcomes: Outcomes, _: object) -> None:
            outcomes.inference = self._inference  # type: ignore[assignment]
            outcomes.machine = self._machine
            played[start] = outcomes

        began = time.perf_counter()
        if not run_now(self._player.advance(0, PlayEvents(collect, lambda: None))):
            time.sleep(POLL_SECONDS)  # Episodes wait for a server that is full, or has failed.
        steps = self._meters.totals.pop("env.steps", 0)
        if steps:
            self.step_seconds = (time.perf_counter() - began) / steps
        return played

    def play(self, shard: Shard, deadline: float = math.inf) -> Outcomes:
        """Play one shard alone. Raises TimeoutError at `deadline`, a `time.monotonic()`."""
        self.add(shard)
        while time.monotonic() < deadline:
            played = self.advance()
            if played:
                return played[shard.start]
        raise TimeoutError

    def close(self) -> None:
        self._env.close()
        for name, state in self._callers_random_states.items():
            GENERATORS[name].set(state)

    async def _infer(self, request: InferenceRequest) -> InferenceReply:
        return reply_now(request, self._network)

    def _network(self, policy_id: str) -> Network:
        if policy_id not in self._networks:
            self._networks[policy_id] = self._inputs.network(policy_id)
        return self._networks[policy_id]
