"""Letting live steps pass the batches of runs, with which they share an event loop."""

import asyncio
import time

from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.shared.runtime.meters import Meters

HURRY_SECONDS = 0.05
"""A live step that takes longer than this is slow for reasons of its own."""
PATIENCE_SECONDS = 0.015
"""The longest that a batch waits, so that busy sessions cannot starve a run."""


class Priority:
    """Entered for each live request, which would otherwise wait for a batch at its every await."""

    def __init__(self) -> None:
        self._requests, self._until = 0, 0.0
        self._waiting: list[asyncio.Future[None]] = []

    def __enter__(self) -> None:
        self._requests, self._until = self._requests + 1, time.monotonic() + HURRY_SECONDS

    def __exit__(self, *_: object) -> None:
        self._requests -= 1
        if self._waiting and not self._requests:
            self._release()

    async def give_way(self) -> None:
        if self._requests and time.monotonic() < self._until:
            loop = asyncio.get_running_loop()
            self._waiting.append(way := loop.create_future())
            timer = loop.call_later(PATIENCE_SECONDS, self._release)
            try:
                await way
            finally:
                timer.cancel()

    def _release(self) -> None:
        waiting, self._waiting = self._waiting, []
        for way in waiting:
            if not way.done():
                way.set_result(None)


class YieldingDriver(BatchDriver):
    """A run's dealer, which gives way before each batch, and waits for `clear` if there is one."""

    def __init__(
        self,
        table: EpisodeBatch,
        networks: PolicyClient,
        meters: Meters,
        priority: Priority,
        clear: asyncio.Event | None,
    ) -> None:
        super().__init__(table, networks, meters)
        self._priority, self._clear = priority, clear

    async def consult(self, turn: ActionBatch) -> None:
        await super().consult(turn)
        await self._priority.give_way()
        if self._clear:
            await self._clear.wait()
