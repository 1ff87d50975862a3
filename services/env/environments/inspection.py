"""Plays the episodes of the contract test beside their environment, and inspects every step."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    DRAW,
    RUNNING,
    UNDECLARED,
    Environment,
    Frame,
    Indices,
)
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.jobs.settings import PlaySettings


class Script(NamedTuple):
    """Some episodes, and how to play them."""

    seeds: NDArray[np.uint32]
    rng_keys: NDArray[np.uint64]
    policy: Policy
    max_steps: int
    pick: Callable[[Indices], Any] | None = None
    """If it is given, it chooses each action from the legal ones."""


@dataclass
class InspectedEpisode:
    seed: int
    trace: list[bytes] = field(default_factory=list)
    """A hash of all that it showed, after its reset and after each step."""
    last_turn: int = 0


@dataclass
class Inspection:
    episodes: list[InspectedEpisode]
    faults: dict[str, str]
    """The first fault that each check found, by the check's name."""


async def inspect_episodes(host: Host, script: Script) -> Inspection:
    return await host.run_slow(_Inspector(host.env, script).play)


async def rendered_parts(host: Host, script: Script) -> list[str]:
    """The names of what the environment renders after one step."""
    return await host.run_slow(_Inspector(host.env, script).render)


class _Inspector:
    def __init__(self, env: Environment, script: Script) -> None:
        self.spec = env.spec
        self._script = script
        self._batch = EpisodeBatch(env, [script.policy], PlaySettings(max_steps=script.max_steps))
        self._driver = BlockingDriver(self._batch)
        self._faults: dict[str, str] = {}

    def play(self) -> Inspection:
        batch = self._batch
        frame = batch.frame
        episodes = [InspectedEpisode(seed) for seed in self._script.seeds.tolist()]
        waiting = list(range(len(episodes)))
        playing: dict[int, int] = {}
        while waiting or playing:
            idle = [slot for slot in range(len(frame.status)) if slot not in playing]
            free = idle[: len(waiting)]
            before = Frame(*map(np.copy, frame))
            if free:
                playing |= {slot: waiting.pop(0) for slot in free}
                touched = self._start(free, [playing[slot] for slot in free])
            else:
                touched = np.array(sorted(playing), np.int64)
                decisions = batch.observe(touched)
                self._driver.decide(decisions)
                if self._script.pick:
                    _pick_actions(decisions, self._script.pick)
                batch.step(decisions)
            self._check_other_slots(before, frame, touched)
            for slot in touched.tolist():
                self._inspect(batch, slot, episodes[playing[slot]])
                if frame.status[slot] != RUNNING:
                    del playing[slot]
        return Inspection(episodes, self._faults)

    def render(self) -> list[str]:
        self._driver.advance(self._start([0], [0]))
        with self._batch.explaining_errors():
            return list(self._batch.env.render(0))

    def _start(self, slots: list[int], indices: list[int]) -> Indices:
        where = np.array(slots, np.int64)
        lineups = np.zeros((len(slots), len(self.spec.sides)), np.int32)
        self._batch.start(
            where, self._script.seeds[indices], self._script.rng_keys[indices], lineups
        )
        return where

    def _inspect(self, batch: EpisodeBatch, slot: int, episode: InspectedEpisode) -> None:
        frame = batch.frame
        where = f"seed {episode.seed}, step {len(episode.trace)}"
        running = frame.status[slot] == RUNNING
        with batch.explaining_errors():
            events = batch.env.events(slot)
        shown: list[Any] = [frame.status[slot], frame.turn[slot]]
        shown += [frame.reward[slot]] if episode.trace else []
        for seat, index in enumerate(self.spec.seat_sides):
            side = self.spec.sides[index]
            row = frame.observation[slot, seat]
            if running and not frame.acting[slot, seat]:
                continue
            row = row[: side.observation_space.size]
            shown += [np.int64(seat), row] + [frame.mask[slot, seat]] * int(running)
            low, high = side.observation_space.bounds
            outside = (row < low) | (row > high)
            if outside.any():
                at = outside.argmax()
                fault = f"value {at} of seat {seat} is {row[at]}, outside [{low[at]}, {high[at]}]"
                self._faults.setdefault("spaces", f"{where}: {fault}")
        fault = self._report_fault(batch, slot, episode.last_turn, events)
        if fault:
            self._faults.setdefault("reports", f"{where}: {fault}")
        ending = [] if running else [frame.winner[slot], _reason(batch, slot)]
        reported = json.dumps(wire.jsonable([events, ending])).encode()
        episode.trace.append(
            hashlib.sha256(reported + b"".join(x.tobytes() for x in shown)).digest()
        )
        episode.last_turn = int(frame.turn[slot])

    def _report_fault(
        self, batch: EpisodeBatch, slot: int, last_turn: int, events: list[Any]
    ) -> str:
        frame = batch.frame
        sides = range(len(self.spec.sides))
        if frame.turn[slot] < last_turn:
            return f"the turn counter fell from {last_turn} to {frame.turn[slot]}"
        for event in events:
            if not isinstance(event, dict) or "type" not in event:
                return f"the event {event!r} has no type"
            if self.spec.events and event["type"] not in self.spec.events:
                return f"the event {event['type']!r} is not among those that it declares"
            if event.get("side") not in sides:
                return f"the event {event!r} names no side"
        if frame.status[slot] == RUNNING:
            return ""
        if frame.winner[slot] not in (UNDECLARED, DRAW, *sides):
            return f"the winner, {frame.winner[slot]}, is no side"
        return "" if _reason(batch, slot) is not None else "its reason is not in `reasons`"

    def _check_other_slots(self, before: Frame, after: Frame, touched: Indices) -> None:
        others = np.setdiff1d(np.arange(len(after.status)), touched)
        for name in Frame._fields:
            old = getattr(before, name)[others]
            new = getattr(after, name)[others]
            if old.tobytes() != new.tobytes():
                self._faults.setdefault("slots", f"it changed the {name} of a slot not given to it")


def _reason(batch: EpisodeBatch, slot: int) -> str | None:
    reasons = ["max_steps", *batch.env.reasons]
    index = int(batch.frame.reason[slot]) + 1
    return reasons[index] if 0 <= index < len(reasons) else None


def _pick_actions(decisions: ActionBatch, pick: Callable[[Indices], Any]) -> None:
    """Decide each discrete column by `pick` from its legal choices, and the others near zero."""
    for side, rows, _ in decisions.blocks:
        space = side.action_space
        starts = np.cumsum(space.choices) - space.choices
        for action, mask in zip(decisions.actions[rows], decisions.masks[rows], strict=True):
            action[: space.size] = np.clip(0, *space.bounds)
            for column in np.flatnonzero(space.choices):
                legal = np.flatnonzero(mask[starts[column] :][: space.choices[column]])
                action[column] = space.bounds[0][column] + pick(legal)
