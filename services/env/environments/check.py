"""The contract test, which every game, adapter and plug-in must pass. It uses the play loop."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import DRAW, RUNNING, UNDECLARED, Frame, Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared import rng
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvChoice, Habits, Record
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import CALLER, RANDOM, Policy
from scrimmage.shared.contracts.jobs.settings import PlaySettings

SLOTS = 4
SEARCH = "mcts:8"


class Finding(Record):
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


class CheckReport(Record):
    env: str
    version: str
    passed: bool
    checks: tuple[Finding, ...]


class NotApplicable(Exception):
    """The check does not apply."""


class ContractBroken(Exception):
    """The environment breaks the contract."""


def check(
    catalog: Catalog, choice: EnvChoice, episodes: int = 8, max_steps: int = 300, seed: int = 0
) -> CheckReport:
    """Play `episodes` at random, each cut off after `max_steps`, in several ways, and compare."""
    # A job would work around what the trial found. Here it is to be reported, with its step.
    habits = Habits(global_random=catalog.describe(choice).habits.global_random)
    checks = _Checks(
        catalog, choice.model_copy(update={"habits": habits}), episodes, max_steps, seed
    )
    findings = [_finding(checks.play)]
    if findings[0].status == "passed":
        rest = (checks.spaces, checks.masks, checks.reports, checks.seed, checks.slots, checks.bots)
        findings += map(_finding, (*rest, checks.render))
    passed = all(finding.status != "failed" for finding in findings)
    spec = checks.spec
    return CheckReport(env=spec.id, version=spec.version, passed=passed, checks=tuple(findings))


def _finding(run: Callable[[], str]) -> Finding:
    try:
        return Finding(name=run.__name__, status="passed", detail=run())
    except NotApplicable as reason:
        return Finding(name=run.__name__, status="skipped", detail=str(reason))
    except (ContractBroken, ScrimmageError) as error:
        return Finding(name=run.__name__, status="failed", detail=str(error))


@dataclass
class _CheckedEpisode:
    seed: int
    trace: list[bytes] = field(default_factory=list)
    """A hash of all that it showed, after its reset and after each step."""
    last_turn: int = 0


class _Checks:
    """Each check returns what it saw, or raises ContractBroken or NotApplicable."""

    def __init__(
        self, catalog: Catalog, choice: EnvChoice, episodes: int, max_steps: int, seed: int
    ) -> None:
        self._catalog, self._choice = catalog, choice
        self.spec = catalog.describe(choice)
        self._max_steps = min(max_steps, self.spec.max_steps)
        self._seeds = rng.env_seeds(seed, np.arange(episodes))
        self._rng_keys = rng.derive(seed, rng.ACTION_NOISE, np.arange(episodes))
        self._order = list(range(episodes))
        self._faults: dict[str, str] = {}
        self._first: dict[int, _CheckedEpisode] = {}

    def play(self) -> str:
        self._first = self._episodes(self._order)
        steps = sum(len(episode.trace) - 1 for episode in self._first.values())
        return f"{len(self._first)} random episodes, {steps} steps"

    def spaces(self) -> str:
        return self._unless_fault("spaces", "observations have their shapes and keep their bounds")

    def masks(self) -> str:
        if not self.spec.masked:
            raise NotApplicable("it gives no masks, so every action must be legal")
        # Always taking the first or last legal action reaches limits that random play misses.
        for pick in (np.min, np.max):
            self._episodes(self._order[:2], policy=CALLER, pick=pick)
        return "there is always a legal action, and the first, the last and random ones are taken"

    def reports(self) -> str:
        return self._unless_fault("reports", "turns, events, winners and reasons are well formed")

    def seed(self) -> str:
        if not self.spec.deterministic:
            raise NotApplicable("it declares that it is not deterministic, and promises no replay")
        advice = "Draw all chance from the seed, or declare deterministic=False."
        self._compare(self._first, self._episodes(self._order), f"when played again. {advice}")
        if self.spec.uses_seed:
            return "the same seed and actions give the same episode"
        other = self._episodes(self._order, seeds=~self._seeds)
        self._compare(self._first, other, "with another seed, which it claims not to use.")
        return "the actions alone decide an episode"

    def slots(self) -> str:
        if not self.spec.deterministic:
            raise NotApplicable("its episodes cannot be compared")
        again = self._episodes(self._order[::-1], slots=SLOTS - 1)
        advice = "Keep no state between episodes, and share none between copies."
        self._compare(self._first, again, f"beside, and after, other episodes. {advice}")
        return self._unless_fault("slots", "an episode does not depend on its slot or on others")

    def bots(self) -> str:
        names = [SEARCH if name == "mcts" else name for name in self.spec.bots]
        if not names:
            raise NotApplicable("it has none but random")
        for policy in map(Policy.bot, names):
            played = self._episodes(self._order[:2], policy=policy)
            if self.spec.deterministic:
                again = self._episodes(self._order[:2][::-1], policy=policy)
                self._compare(played, again, f"when {policy.id} played it again.")
        return f"legal moves from {', '.join(names)}"

    def render(self) -> str:
        with closing(self._catalog.make(self._choice, 1, render=True)) as env:
            batch = EpisodeBatch(env, [RANDOM])
            self._start(batch, [0], [0], self._seeds)
            BlockingDriver(batch).advance(np.zeros(1, np.int64))
            with batch.explaining_errors():
                view = env.render(0)
        if not view:
            raise NotApplicable("it draws nothing")
        return f"it gives {' and '.join(view)}"

    def _episodes(
        self,
        order: Sequence[int],
        slots: int = SLOTS,
        policy: Policy = RANDOM,
        seeds: NDArray[np.uint32] | None = None,
        pick: Callable[[Indices], Any] | None = None,
    ) -> dict[int, _CheckedEpisode]:
        seeds = self._seeds if seeds is None else seeds
        slots = min(slots, self.spec.max_slots or slots)
        played = {index: _CheckedEpisode(int(seeds[index])) for index in order}
        waiting, playing = list(order), dict[int, int]()
        with closing(self._catalog.make(self._choice, slots, policies=[policy])) as env:
            batch = EpisodeBatch(env, [policy], PlaySettings(max_steps=self._max_steps))
            while waiting or playing:
                free = [slot for slot in range(slots) if slot not in playing][: len(waiting)]
                before = Frame(*map(np.copy, env.frame))
                if free:
                    playing |= {slot: waiting.pop(0) for slot in free}
                    touched = self._start(batch, free, [playing[slot] for slot in free], seeds)
                else:
                    touched = np.array(sorted(playing), np.int64)
                    decisions = batch.observe(touched)
                    BlockingDriver(batch).decide(decisions)
                    if pick:
                        _pick_actions(decisions, pick)
                    batch.step(decisions)
                self._check_other_slots(before, env.frame, touched)
                for slot in touched.tolist():
                    self._inspect(batch, slot, played[playing[slot]])
                    if env.frame.status[slot] != RUNNING:
                        del playing[slot]
        return played

    def _start(
        self, batch: EpisodeBatch, slots: list[int], indices: list[int], seeds: NDArray[np.uint32]
    ) -> Indices:
        where = np.array(slots, np.int64)
        lineups = np.zeros((len(slots), len(self.spec.sides)), np.int32)
        batch.start(where, seeds[indices], self._rng_keys[indices], lineups)
        return where

    def _inspect(self, batch: EpisodeBatch, slot: int, episode: _CheckedEpisode) -> None:
        frame, where = batch.frame, f"seed {episode.seed}, step {len(episode.trace)}"
        running = frame.status[slot] == RUNNING
        with batch.explaining_errors():
            events = batch.env.events(slot)
        shown: list[Any] = [frame.status[slot], frame.turn[slot]]
        shown += [frame.reward[slot]] if episode.trace else []
        for seat, index in enumerate(self.spec.seat_sides):
            side, row = self.spec.sides[index], frame.observation[slot, seat]
            if running and not frame.acting[slot, seat]:
                continue
            row = row[: side.observation_space.size]
            shown += [np.int64(seat), row] + [frame.mask[slot, seat]] * int(running)
            low, high = side.observation_space.bounds
            if (outside := (row < low) | (row > high)).any():
                at = outside.argmax()
                fault = f"value {at} of seat {seat} is {row[at]}, outside [{low[at]}, {high[at]}]"
                self._faults.setdefault("spaces", f"{where}: {fault}")
        if fault := self._report_fault(batch, slot, episode.last_turn, events):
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
        frame, sides = batch.frame, range(len(self.spec.sides))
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
            old, new = (getattr(frame, name)[others] for frame in (before, after))
            if old.tobytes() != new.tobytes():
                self._faults.setdefault("slots", f"it changed the {name} of a slot not given to it")

    def _unless_fault(self, name: str, otherwise: str) -> str:
        if name in self._faults:
            raise ContractBroken(self._faults[name])
        return otherwise

    def _compare(
        self, first: dict[int, _CheckedEpisode], second: dict[int, _CheckedEpisode], how: str
    ) -> None:
        for index, episode in first.items():
            for step, (one, other) in enumerate(
                zip(episode.trace, second[index].trace, strict=False)
            ):
                if one != other:
                    raise ContractBroken(
                        f"The episode with seed {episode.seed} differs at step {step} {how}"
                    )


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
