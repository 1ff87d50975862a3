"""Plays episodes in which a server takes part, as an agent or as the environment.

A server is slow, so each episode steps as soon as its own agents have answered. What a server says
cannot be computed again, so it is logged before it is played. Its state cannot be restored either,
so an episode that is interrupted starts again from its reset.
"""

import asyncio
import time
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.shared.contracts.jobs.logged_steps import ENVIRONMENT, LoggedStep
from scrimmage.shared.contracts.messages.episode_logs import CountStarts, LogSteps

RETRY_SECONDS = (0.1, 1.0, 4.0)
"""The pause before each new start of one episode. One more interruption fails the job."""
POLL_SECONDS = 0.02
"""How often a batch that can start none of its waiting episodes tries again, and how often
a language model's episode looks for its server's reply."""


class ServedEpisodes:
    """Takes the place of a driver's `step` and its batch's `start`, for a restartable plan."""

    def __init__(self, driver: BatchDriver) -> None:
        self._driver = driver
        self._batch = driver.batch
        self._env = driver.batch.env
        self._batch.may_restart = True
        self._asked = np.zeros(len(self._batch.episode), np.bool_)
        """Whether each slot's agents have been asked for its next step."""
        self._paused_until = 0.0

    async def reserve(self, free: Indices) -> Indices:
        """Those of the `free` slots in which an episode can start now."""
        if not len(free) or time.monotonic() < self._paused_until:
            return free[:0]
        return await self._driver.call(self._env.reserve, free)

    async def start(self, slots: Indices, *starts: NDArray[Any]) -> None:
        """As `EpisodeBatch.start`."""
        batch = self._batch
        restarts = await self._driver.ask(CountStarts(batch.episode[slots].tolist()))
        await self._driver.call(batch.start, slots, *starts)
        batch.set_restarts(slots, np.array(restarts))
        await self._log_environment(slots)

    async def ready(self, playing: Indices) -> Indices:
        """Those of `playing` whose agents have answered. It waits a moment if there is none."""
        return await self._driver.call(self._ready, playing)

    async def step(self, decisions: ActionBatch) -> tuple[ActionBatch, Indices]:
        """Returns the decisions that were played, and the slots that ended."""
        driver = self._driver
        self._asked[decisions.slots] = False
        await driver.decide(decisions)
        if len(lost := self.interrupted(decisions.slots)):
            decisions = self._without(decisions, lost)
        if not len(decisions.slots):
            return decisions, decisions.slots
        await self._log(self._actions(decisions))
        if self._batch.spec.remote and any(policy.model for policy in self._batch.policies):
            # Each episode is then a batch of its own, and must not block the others as it waits.
            while not await driver.call(self._env.begin_step, decisions.slot, decisions.actions):
                await asyncio.sleep(POLL_SECONDS)
        ended = await driver.play(decisions)
        await self._log_environment(decisions.slots)
        return decisions, ended

    def interrupted(self, slots: Indices) -> Indices:
        interrupted = self._env.interrupted
        return slots[np.isin(slots, list(interrupted))] if interrupted else slots[:0]

    async def abandon(self, slots: Indices, restarts: list[int]) -> None:
        """Drop interrupted episodes, which this process has started again so many times each."""
        most = max(restarts)
        if most >= len(RETRY_SECONDS):
            slot = int(slots[restarts.index(most)])
            cause = f"{self._env.interrupted[slot]} (the episode was tried {most + 1} times)"
            raise self._batch.failure(slot, cause)
        self._paused_until = max(self._paused_until, time.monotonic() + RETRY_SECONDS[most])
        self._batch.slot_state.live[slots] = False
        with self._batch.explaining_errors():
            await self._driver.call(self._env.finish, slots)
        for slot in slots.tolist():
            self._env.interrupted.pop(slot, None)

    def _ready(self, playing: Indices) -> Indices:
        if len(unasked := playing[~self._asked[playing]]):
            self._driver.ask_bots(self._batch.observe(unasked))
            self._asked[unasked] = True
        with self._batch.explaining_errors():
            return self._env.answered(playing)

    def _without(self, decisions: ActionBatch, lost: Indices) -> ActionBatch:
        """The decisions of the other slots. `observe` lists their rows in the same order."""
        kept = self._batch.observe(decisions.slots[~np.isin(decisions.slots, lost)])
        rows = np.flatnonzero(~np.isin(decisions.slot, lost))
        kept.actions[:] = decisions.actions[rows]
        for new, old in enumerate(rows.tolist()):
            if old in decisions.no_action:
                kept.no_action[new] = decisions.no_action[old]
        return kept

    def _actions(self, decisions: ActionBatch) -> list[LoggedStep]:
        """The actions of the agents that are not deterministic, without their padding."""
        return [
            self._entry(slot, seat, action.tobytes().rstrip(b"\0"))
            for policy, rows in decisions.groups()
            if not policy.deterministic
            for slot, seat, action in zip(
                decisions.slot[rows].tolist(),
                decisions.seat[rows].tolist(),
                decisions.actions[rows],
                strict=True,
            )
        ]

    async def _log_environment(self, slots: Indices) -> None:
        if self._batch.spec.logged and len(slots := np.setdiff1d(slots, self.interrupted(slots))):
            received = await self._driver.call(self._env.received, slots)
            pairs = zip(slots.tolist(), received, strict=True)
            await self._log([self._entry(slot, ENVIRONMENT, data) for slot, data in pairs])

    def _entry(self, slot: int, seat: int, data: bytes) -> LoggedStep:
        step = int(self._batch.slot_state.length[slot])
        return LoggedStep(self._batch.log_number(slot), step, seat, data)

    async def _log(self, entries: list[LoggedStep]) -> None:
        if entries:
            await self._driver.ask(LogSteps(entries))


class UnkeptLog:
    """Answers the calls of episodes that nobody can replay, such as those of `evaluate`."""

    def __init__(self) -> None:
        self._starts: Counter[int] = Counter()

    async def answer(self, call: CountStarts | LogSteps) -> list[int] | None:
        if isinstance(call, LogSteps):
            return None
        self._starts.update(call.episodes)
        return [self._starts[episode] - 1 for episode in call.episodes]
