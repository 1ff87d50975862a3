"""A session's episodes: its resets and steps, and their replay from the log."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.services.env.play.illegal import first_illegal
from scrimmage.services.env.sessions import kernels
from scrimmage.services.env.sessions.opponents import OpponentSampler, seeds_and_keys
from scrimmage.services.env.sessions.time_steps import TimeStepBuilder
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.live_steps import (
    BatchCall,
    BatchCallKind,
    LogEntry,
    TimeStep,
)
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.contracts.requests.sessions import SessionRequest

MAX_UNPLAYED_EPISODES = 100
"""How many episodes a slot, in one request, may end before the client's first turn."""
MAX_LISTED = 40
ORIGIN = 0
EPISODE = 1
LINEUP = slice(2, None)
"""The columns of a `BatchCall` that starts episodes."""


class RejectedRequest(ScrimmageError):
    """The request was wrong, and nothing has changed."""


def warm_up(plan: SessionPlan) -> None:
    """Compile or load the kernels that only sessions use, which is slow the first time."""
    slot = np.zeros(1, np.int64)
    space = plan.spec.sides[0].action_space
    kernels.warm_up()
    seeds_and_keys(OpponentSampler(plan, "uniform", None).starts(slot, slot))
    first_illegal(space, np.zeros((1, space.size)), np.zeros((1, 0), np.bool_))


class SessionEpisodes:
    """A live session's episodes, in which the client plays one side.

    A time step depends only on the logged calls, so a replay gives the same reply again.
    """

    def __init__(
        self,
        driver: BatchDriver,
        plan: SessionPlan,
        request: SessionRequest,
        opponents: OpponentSampler,
    ) -> None:
        self.driver = driver
        self.batch = driver.batch
        self.opponents = opponents
        self.builder = TimeStepBuilder(self.batch, plan, request)
        self.time_step: TimeStep | None = None
        self.why_no_time_step = "This session has not been reset yet."
        self.calls: list[BatchCall] = []
        """The calls that the last request made of the batch."""
        self.begun = 0
        """How many episodes the last request began."""
        self.oldest_seq = 0
        """The first `seq` that a replay of the last request needs."""
        self._next: tuple[ActionBatch, Indices, int] | None = None
        self._autoreset = request.autoreset
        self._many = request.num_envs is not None
        self._live = self.batch.slot_state.live
        self._slots = np.arange(len(self._live))
        self._origin = (plan.seed + self._slots) % 2**32
        self._episode = np.full(len(self._slots), -1)
        self._began = np.zeros(len(self._slots), np.int64)
        self._seq = 0
        self._logged_slots = np.min_scalar_type(len(self._slots))
        self._logged_actions = _least_dtype(plan.spec)
        sides = plan.spec.sides
        self._acts_in_text = any(side.action_space.has_text for side in sides)
        side = sides[plan.side or 0]
        self._space = side.action_space
        seats = len(side.seats)
        self._axes = (len(self._slots),) * self._many + (seats,) * (seats > 1)
        self._rank = np.array([sides[s].seats.index(i) for i, s in enumerate(plan.spec.seat_sides)])
        """Each seat's place within its side."""

    def set_plan(self, plan: SessionPlan) -> None:
        self._next = None
        self.batch.set_policies(plan.policies)
        self.opponents.set_plan(plan)
        self.builder.set_plan(plan)

    def read_action(self, action: Any) -> NDArray[np.float64]:
        """`[slots, seats of the client, size]`"""
        try:
            rows = _action_rows(self._space, action, self._axes)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            axes = list(self._axes)
            each = f", with first axes {axes} for environments and seats" if axes else ""
            message = f"The action must be a value of {self._space}{each}, but is {action!r:.200}."
            if self._space.has_text and isinstance(error, ValueError) and error.args:
                message += f" It was refused because {error}."
            raise RejectedRequest("bad_action", message, 422) from None
        return rows.reshape(len(self._slots), -1, self._space.size)

    def last_time_step(self) -> TimeStep:
        if self.time_step is None:
            raise RejectedRequest("needs_reset", f"{self.why_no_time_step} Reset it to play.", 409)
        return self.time_step

    async def reset(self, seq: int, seed: Any, mask: list[bool] | None) -> None:
        slots = self._slots
        for name, values in (("seed", seed), ("mask", mask)):
            if isinstance(values, list) and len(values) != len(slots):
                message = f"{name} needs {len(slots)} entries, one for each environment."
                raise RejectedRequest("invalid_request", message, 422)
        if mask is not None and not all(mask):
            self.last_time_step()
            if not len(slots := slots[mask]):
                raise RejectedRequest(
                    "invalid_request", "mask must pick at least one environment.", 422
                )
        if seed is not None:
            given = np.array(seed, float)[slots] if isinstance(seed, list) else seed + slots
            seeded = slots[~np.isnan(given)]
            self._origin[seeded] = given[~np.isnan(given)] % 2**32
            self._episode[seeded] = -1
        self._begin(seq)
        await self._start_next(slots)
        await self._play_opponents(self._slots[:0])
        self.oldest_seq = int(self._began.min())
        self._end()

    async def step(self, seq: int, actions: NDArray[np.float64]) -> None:
        self.last_time_step()
        action_batch, over, oldest_seq = self._next or self._observe()
        self._next = None
        if len(over) and self._autoreset != "next_step":
            which = f" of environment {over[0]}" if self._many else ""
            raise RejectedRequest(
                "needs_reset", f"The episode{which} has ended. Reset it to play.", 409
            )
        self._set_client_actions(action_batch, actions)
        self._begin(seq)
        self.oldest_seq = oldest_seq
        ended = await self._step_batch(action_batch)
        await self._play_opponents(ended, over)
        self._end()

    def prepare_step(self) -> None:
        """Do what the next step needs no action for, while the last reply is on its way."""
        if self.time_step and not self._next:
            with suppress(ScrimmageError):  # The step itself meets it again, and reports it.
                self._next = self._observe()

    async def replay(self, entries: Sequence[LogEntry], last_seq: int) -> bool:
        """Rebuild the episodes from the log. Returns whether the observations are the same."""
        for index, call in _calls_to_replay(entries, len(self._slots)):
            if (seq := last_seq - (len(entries) - 1 - index)) != self._seq:
                self._report_rewards()
                self._begin(seq)
                await asyncio.sleep(0)
            if call.kind == BatchCallKind.START:
                await self._start(call)
            elif self._live[call.slots].all():
                await self._step_batch(self.batch.observe(call.slots), call)
            else:
                return False
        self._end()
        return self.builder.observation_hash() == entries[-1].check

    def abandon(self, entries: Sequence[LogEntry], why: str) -> None:
        """Drop the episodes in progress. The next ones still get the seeds that were due."""
        self._live[:] = False
        self.time_step = None
        self.why_no_time_step = why
        for entry in entries:
            for kind, slots, rows in entry.moves:
                if kind == BatchCallKind.START:
                    self._origin[slots] = rows[:, ORIGIN]
                    self._episode[slots] = rows[:, EPISODE]

    def _observe(self) -> tuple[ActionBatch, Indices, int]:
        """The next decisions, the slots that have ended, and the step's `oldest_seq`."""
        playing, over, oldest_seq = kernels.split(self._live, self._began)
        return self.batch.observe(playing), over, oldest_seq

    def _begin(self, seq: int) -> None:
        self._seq = seq
        self.calls = []
        self.begun = 0
        self._next = None
        self.builder.begin()

    def _report_rewards(self) -> None:
        if self.calls and self.calls[0].kind == BatchCallKind.STEP:
            self.builder.report_rewards()

    def _end(self) -> None:
        self._report_rewards()
        self.time_step = self.builder.build(self._seq)

    def _set_client_actions(self, action_batch: ActionBatch, actions: NDArray[np.float64]) -> None:
        for block in action_batch.blocks:
            for policy, rows in block.groups:
                if policy.traits.actor == "caller":
                    slots = action_batch.slot[rows]
                    seats = action_batch.seat[rows]
                    own = kernels.own_actions(actions, slots, seats, self._rank)
                    masks = action_batch.masks[rows]
                    if (row := first_illegal(self._space, own, masks)) >= 0:
                        where = f" in environment {slots[row]}" * self._many
                        where += f" for seat {self._rank[seats[row]]}" * (actions.shape[1] > 1)
                        raise _illegal_action(self._space, own[row], masks[row], where)
                    action_batch.actions[rows, : self._space.size] = own

    async def _play_opponents(self, ended: Indices, due: Indices | None = None) -> None:
        """Play until it is the client's turn in every live slot. `due` slots start anew."""
        unplayed = 0
        while True:
            if len(ended) and len(unseen := ended[self.builder.fresh.take(ended)]):
                unplayed += len(unseen)
                if unplayed > MAX_UNPLAYED_EPISODES * len(self._slots):
                    message = "Episodes keep ending before your first turn. Take another side."
                    raise ScrimmageError("never_to_act", message, 422)
            if len(ended) and self._autoreset != "same_step":
                ended = unseen
            if due is not None and len(due):
                ended = np.concatenate([due, ended]) if len(ended) else due
                due = None
            if len(ended):
                await self._start_next(ended)
            if len(self._rank) == 1 or not len(waiting := self.builder.others_to_move()):
                return
            ended = await self._step_batch(self.batch.observe(waiting))

    async def _start_next(self, slots: Indices) -> None:
        starts = self.opponents.starts(self._origin.take(slots), self._episode.take(slots) + 1)
        await self._start(BatchCall(BatchCallKind.START, slots, starts))

    async def _start(self, call: BatchCall) -> None:
        _, slots, starts = call
        self._origin[slots] = starts[:, ORIGIN]
        self._episode[slots] = starts[:, EPISODE]
        self._began[slots] = self._seq
        lineups = starts[:, LINEUP].astype(np.int32)
        seeds, rng_keys = seeds_and_keys(starts)
        # A session's episodes have no numbers, so models' replies are logged under their keys.
        self.batch.episode[slots] = rng_keys.view(np.int64)
        await self.driver.call(self.batch.start, slots, seeds, rng_keys, lineups)
        self.builder.started(slots, lineups)
        self._log(BatchCallKind.START, slots, starts)
        self.begun += len(slots)

    async def _step_batch(
        self, action_batch: ActionBatch, logged: BatchCall | None = None
    ) -> Indices:
        if not len(action_batch.slots):
            return action_batch.slots
        before = self.builder.turn_counters()
        if logged is None:
            ended = await self.driver.step(action_batch)
        else:
            self.batch.actions[logged.slots] = 0
            self.batch.actions[logged.slots, :, : logged.rows.shape[2]] = logged.rows
            action_batch.actions[:] = self.batch.actions[action_batch.slot, action_batch.seat]
            await self.driver.decide_again(action_batch)
            ended = await self.driver.call(self.batch.step, action_batch)
        self.builder.stepped(action_batch, before, ended)
        actions = self.batch.actions.take(action_batch.slots, axis=0)
        if self._acts_in_text:
            actions = _without_padding(actions)
        self._log(BatchCallKind.STEP, action_batch.slots, actions.astype(self._logged_actions))
        return ended

    def _log(self, kind: BatchCallKind, slots: Indices, rows: NDArray[Any]) -> None:
        self.calls.append(BatchCall(kind, slots.astype(self._logged_slots), rows))


def _least_dtype(spec: EnvSpec) -> np.dtype[Any]:
    """The smallest dtype that holds every action exactly, which keeps the session's log small."""
    spaces = [side.action_space for side in spec.sides]
    if not all(space.choices.all() for space in spaces):
        return np.dtype(spec.action_row[1])
    bounds = np.concatenate([bound for space in spaces for bound in space.bounds])
    return np.min_scalar_type(-int(np.abs(bounds).max()) - 1)


def _without_padding(actions: NDArray[Any]) -> NDArray[Any]:
    """`[slots, seats, width]` without its last columns of zeros, which are most of a Text."""
    used = np.flatnonzero(actions.view(np.uint8).any(axis=(0, 1)))
    return actions[..., : used.max(initial=0) // actions.itemsize + 1]


def _calls_to_replay(entries: Sequence[LogEntry], slots: int) -> Iterator[tuple[int, BatchCall]]:
    """The calls that lead to the state after the last entry, each with its entry's index.

    The log is cut at its oldest episode in progress, so other slots' earlier episodes are skipped.
    """
    calls = [(index, call) for index, entry in enumerate(entries) for call in entry.moves]
    last = len(calls) - len(entries[-1].moves)
    since = np.zeros(slots, np.int64)
    # If the last entry begins by resetting a slot, that slot's earlier calls are not needed.
    for number, (_, call) in enumerate(calls[: last + 1]):
        if call.kind == BatchCallKind.START:
            since[call.slots] = number
    for number, (index, call) in enumerate(calls):
        if (current := since[call.slots] <= number).any():
            yield (
                index,
                BatchCall(call.kind, call.slots[current].astype(np.int64), call.rows[current]),
            )


def _illegal_action(
    space: Space, action: NDArray[np.float64], mask: NDArray[np.bool_], where: str
) -> RejectedRequest:
    shown = ", ".join(f"{value:g}" for value in action[:MAX_LISTED].tolist())
    advice = f"It must lie in {space}{', and its mask must allow it' if len(mask) else ''}."
    if space.kind == "Discrete":
        legal = np.flatnonzero(mask[: space.mask_size]) if len(mask) else np.arange(space.mask_size)
        more = " and more" if len(legal) > MAX_LISTED else ""
        advice = f"The legal ones are {(legal[:MAX_LISTED] + space.low).tolist()}{more}."
    return RejectedRequest("illegal_action", f"The action {shown} is illegal{where}. {advice}", 422)


def _action_rows(space: Space, value: Any, axes: tuple[int, ...]) -> NDArray[np.float64]:
    if not space.is_leaf:
        if len(value) != len(space.parts):
            raise LookupError
        parts = [_action_rows(part, value[key], axes) for key, part in space.parts.items()]
        return np.concatenate(parts, axis=-1)
    if space.kind == "Text":
        given = np.asarray(value, object)
        if given.shape != axes:
            raise ValueError
        rows = np.array([space.pack(text) for text in given.flat], np.float64)
        return rows.reshape(*axes, space.size)
    array = np.asarray(value)
    takes_flags = space.kind == "MultiBinary" or space.dtype.kind == "b"
    if array.shape != axes + space.shape or array.dtype.kind not in "iuf" + "b" * takes_flags:
        raise ValueError
    if space.kind == "Box":
        with np.errstate(all="ignore"):
            held = array.astype(space.dtype)
        if not (np.isfinite(held) if held.dtype.kind == "f" else held == array).all():
            raise ValueError
    return array.astype(np.float64, order="C").reshape(*axes, space.size)
