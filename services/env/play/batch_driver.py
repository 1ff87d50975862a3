"""Driving a table from the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.shared.runtime.meters import Meters

Result = TypeVar("Result")


class BatchDriver:
    """Several tasks may deal at one table, each to slots of its own."""

    def __init__(self, table: EpisodeBatch, networks: PolicyClient, meters: Meters) -> None:
        self.table = table
        self._networks, self._meters = networks, meters
        self._one_at_a_time = asyncio.Lock()

    async def call(self, work: Callable[..., Result], *args: Any) -> Result:
        """Do what touches the environment; in a thread, if it could keep other tasks waiting."""
        if not (self.table.env.isolated or self.table.searches):
            with self._meters.timing("env.step"):
                return work(*args)
        async with self._one_at_a_time:
            with self._meters.timing("env.step"):
                return await asyncio.to_thread(work, *args)

    async def consult(self, turn: ActionBatch) -> None:
        """Have the policy service decide the networks' rows."""
        for block, question in self.table.questions(turn):
            self.table.accept(turn, block, await self._networks.ask(question))

    async def play(self, turn: ActionBatch) -> Indices:
        """Decide all but the caller's rows, and step. Returns the slots that ended."""
        await self.consult(turn)
        ended = await self.call(self._play_with_bots, turn)
        self._meters.count("env.steps", len(turn.slots))
        return ended

    def _play_with_bots(self, turn: ActionBatch) -> Indices:
        self.table.play_bots(turn)
        return self.table.play(turn)
