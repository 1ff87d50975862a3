"""A session's episodes: resets and steps at a table, and their replay from the log."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.services.env.play.episode_batch import ActionBatch, first_illegal
from scrimmage.services.env.sessions.actions import Refusal, action_rows, illegal_action
from scrimmage.services.env.sessions.log import (
    EPISODE,
    LINEUP,
    ORIGIN,
    PLAY,
    START,
    Entry,
    Move,
    current_moves,
)
from scrimmage.services.env.sessions.opponent_sampler import OpponentSampler, chance
from scrimmage.services.env.sessions.time_steps import Position, TimeStepBuilder
from scrimmage.shared.admission.sessions import SessionPlan
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.plans import PolicyKind
from scrimmage.shared.contracts.session_requests import SessionRequest

MAX_FALSE_STARTS = 100
"""How many episodes a slot, in one request, may end before the client's first turn."""


def warm_up(plan: SessionPlan) -> None:
    """Compile or load the kernels that only sessions use. It takes long, the first time."""
    slot, space = np.zeros(1, np.int64), plan.spec.sides[0].action_space
    chance(OpponentSampler(plan, "uniform", None).starts(slot, slot))
    first_illegal(space, np.zeros((1, space.size)), np.zeros((1, 0), np.bool_))


class SessionEpisodes:
    """A position follows from the logged moves alone, so a replay gives the same reply again."""

    def __init__(
        self,
        driver: BatchDriver,
        plan: SessionPlan,
        request: SessionRequest,
        draws: OpponentSampler,
    ) -> None:
        self.driver, self.table, self.draws = driver, driver.batch, draws
        self.view = TimeStepBuilder(self.table, plan, request)
        self.position: Position | None = None
        self.why_no_position = "This session has not been reset yet."
        self.moves: list[Move] = []
        """What the last request did."""
        self.begun = 0
        """How many episodes it began."""
        self.oldest = 0
        """The first `seq` that a replay of the last request needs."""
        self._autoreset, self._many = request.autoreset, request.num_envs is not None
        self._live = self.table.slot_state.live
        self._slots = np.arange(len(self._live))
        self._origin = (plan.seed + self._slots) % 2**32
        self._episode = np.full(len(self._slots), -1)
        self._began = np.zeros(len(self._slots), np.int64)
        self._seq = 0
        sides = plan.spec.sides
        side = sides[plan.side or 0]
        self._space, seats = side.action_space, len(side.seats)
        self._axes = (len(self._slots),) * self._many + (seats,) * (seats > 1)
        self._rank = np.array([sides[s].seats.index(i) for i, s in enumerate(plan.spec.seat_sides)])
        """Each seat's place within its side."""

    def follow(self, plan: SessionPlan) -> None:
        self.table.set_policies(plan.policies)
        self.draws.follow(plan)
        self.view.follow(plan)

    def read_action(self, action: Any) -> NDArray[np.float64]:
        """`[slots, seats of the client, size]`"""
        rows = action_rows(self._space, action, self._axes)
        return rows.reshape(len(self._slots), -1, self._space.size)

    def last_position(self) -> Position:
        if self.position is None:
            raise Refusal("needs_reset", f"{self.why_no_position} Reset it to play.", 409)
        return self.position

    async def reset(self, seq: int, seed: Any, mask: list[bool] | None) -> None:
        slots = self._slots
        for name, values in (("seed", seed), ("mask", mask)):
            if isinstance(values, list) and len(values) != len(slots):
                message = f"{name} needs {len(slots)} entries, one for each environment."
                raise Refusal("invalid_request", message, 422)
        if mask is not None and not all(mask):
            self.last_position()
            if not len(slots := slots[mask]):
                raise Refusal("invalid_request", "mask must pick at least one environment.", 422)
        if seed is not None:
            given = np.array(seed, float)[slots] if isinstance(seed, list) else seed + slots
            seeded = slots[~np.isnan(given)]
            self._origin[seeded], self._episode[seeded] = given[~np.isnan(given)] % 2**32, -1
        self._begin(seq)
        await self._start_next(slots)
        await self._play_on(self._slots[:0])
        self.oldest = int(self._began.min())
        self._end()

    async def step(self, seq: int, actions: NDArray[np.float64]) -> None:
        self.last_position()
        playing = self._live.nonzero()[0]
        over = self._slots[:0] if len(playing) == len(self._slots) else self._slots[~self._live]
        if len(over) and self._autoreset != "next_step":
            which = f" of environment {over[0]}" if self._many else ""
            raise Refusal("needs_reset", f"The episode{which} has ended. Reset it to play.", 409)
        turn = self.table.observe(playing)
        self._fill_in(turn, actions)
        self._begin(seq)
        self.oldest = int(self._began.min())
        ended = await self._play(turn)
        await self._play_on(ended, over)
        self._end()

    async def replay(self, entries: Sequence[Entry], last_seq: int) -> bool:
        """Rebuild the table from the log. Returns whether it is as it was."""
        for index, move in current_moves(entries, len(self._slots)):
            if (seq := last_seq - (len(entries) - 1 - index)) != self._seq:
                self._end_unseen()
                self._begin(seq)
                await asyncio.sleep(0)
            if move.kind == START:
                await self._start(move)
            elif self._live[move.slots].all():
                await self._play(self.table.observe(move.slots), move)
            else:
                return False
        self._end()
        return self.view.check() == entries[-1].check

    def give_up(self, entries: Sequence[Entry], why: str) -> None:
        """Drop the episodes in progress. The next ones still get the seeds that were due."""
        self._live[:], self.position, self.why_no_position = False, None, why
        for entry in entries:
            for kind, slots, rows in entry.moves:
                if kind == START:
                    self._origin[slots], self._episode[slots] = rows[:, ORIGIN], rows[:, EPISODE]

    def _begin(self, seq: int) -> None:
        self._seq, self.moves, self.begun = seq, [], 0
        self.view.begin()

    def _end_unseen(self) -> None:
        if self.moves and self.moves[0].kind == PLAY:
            self.view.pay()

    def _end(self) -> None:
        self._end_unseen()
        self.position = {"seq": self._seq, **self.view.position()}

    def _fill_in(self, turn: ActionBatch, actions: NDArray[np.float64]) -> None:
        for block in turn.blocks:
            for policy, rows in block.groups:
                if policy.kind is PolicyKind.CALLER:
                    slots, masks = turn.slot[rows], turn.masks[rows]
                    ranks = self._rank.take(turn.seat[rows])
                    own = actions[slots, ranks]
                    if (row := first_illegal(self._space, own, masks)) >= 0:
                        where = f" in environment {slots[row]}" * self._many
                        where += f" for seat {ranks[row]}" * (actions.shape[1] > 1)
                        raise illegal_action(self._space, own[row], masks[row], where)
                    turn.actions[rows, : self._space.size] = own

    async def _play_on(self, ended: Indices, due: Indices | None = None) -> None:
        """Play until the client is to act wherever an episode runs. `due` slots start anew."""
        false_starts = 0
        while True:
            if len(ended) and (unseen := self.view.fresh[ended]).any():
                false_starts += int(unseen.sum())
                if false_starts > MAX_FALSE_STARTS * len(self._slots):
                    message = "Episodes keep ending before your first turn. Take another side."
                    raise ScrimmageError("never_to_act", message, 422)
            if len(ended) and self._autoreset != "same_step":
                ended = ended[unseen]
            if due is not None and len(due):
                ended, due = np.concatenate([due, ended]), None
            if len(ended):
                await self._start_next(ended)
            if len(self._rank) == 1 or not len(waiting := self.view.others_to_move()):
                return
            ended = await self._play(self.table.observe(waiting))

    async def _start_next(self, slots: Indices) -> None:
        starts = self.draws.starts(self._origin[slots], self._episode[slots] + 1)
        await self._start(Move(START, slots, starts))

    async def _start(self, move: Move) -> None:
        _, slots, starts = move
        self._origin[slots], self._episode[slots] = starts[:, ORIGIN], starts[:, EPISODE]
        self._began[slots] = self._seq
        await self.driver.call(self.table.start, slots, *chance(starts), starts[:, LINEUP])
        self.view.started(slots, starts[:, LINEUP])
        self.moves.append(move)
        self.begun += len(slots)

    async def _play(self, turn: ActionBatch, logged: Move | None = None) -> Indices:
        if not len(turn.slots):
            return turn.slots
        before = self.view.before_play(turn)
        if logged is None:
            ended = await self.driver.step(turn)
        else:
            if self.table.memory.shape[2]:
                await self.driver.infer(turn)  # For what the networks remember of it.
            self.table.actions[logged.slots] = logged.rows
            turn.actions[:] = self.table.actions[turn.slot, turn.seat]
            ended = await self.driver.call(self.table.step, turn)
        self.view.played(turn, before, ended)
        self.moves.append(logged or Move(PLAY, turn.slots, self.table.actions.take(turn.slots, 0)))
        return ended
