"""The play loop, which runs, sessions, replays and checks share. It does no I/O.

table.start(slots, seeds, keys, lineups)
turn = table.ask(slots)
table.play_bots(turn)
for block, question in table.questions(turn):
    table.accept(turn, block, answer_of(question))
ended = table.play(turn)
table.outcomes(ended)
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    RUNNING,
    TRUNCATED,
    UNDECLARED,
    Environment,
    Indices,
    SlotError,
)
from scrimmage.services.env.play import slot_state as books
from scrimmage.services.env.play.action_batch import ActionBatch, Block, Group
from scrimmage.shared.contracts.episodes import NO_WINNER
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages import InferenceReply, InferenceRequest, Outcomes
from scrimmage.shared.contracts.plans import CALLER, Policy
from scrimmage.shared.contracts.rng import fold
from scrimmage.shared.contracts.spaces import Space

RANDOM = Policy(id="random")

_UNUSED_KEY_BITS = np.uint64(32)
"""A network samples in float32, for which half of a key is enough to send."""


class EpisodeBatch:
    """An environment's slots, each playing one episode with a line-up of its own."""

    def __init__(
        self,
        env: Environment,
        policies: Sequence[Policy],
        *,
        greedy: bool = False,
        max_steps: int | None = None,
        openings: int = 0,
    ) -> None:
        self.env, self.spec, self.frame = env, env.spec, env.frame
        self.greedy, self.openings = greedy, openings
        self.max_steps = max_steps or env.spec.max_steps
        slots, seats = env.frame.acting.shape
        self.slot_state = books.SlotState.allocate(slots, len(env.spec.sides))
        self.episode = np.zeros(slots, np.int64)
        """Each slot's episode within its job. Only populations and recordings need it set."""
        self.memory = np.zeros((slots, seats, 0), np.uint8)
        width, dtype = env.spec.action_row
        self.actions = np.zeros((slots, seats, width), dtype)
        self._seat_sides = np.array(env.spec.seat_sides, np.int64)
        self._side_sizes = np.bincount(self._seat_sides)
        self.invite(policies)

    def invite(self, policies: Sequence[Policy]) -> None:
        """Set the policies that line-ups index. Live episodes' policies must keep their places."""
        self.policies = list(policies)
        self.searches = any(policy.id.startswith("mcts:") for policy in policies)
        cast = [*policies, RANDOM]
        order = sorted(range(len(cast)), key=lambda index: not cast[index].network)
        self._cast = [cast[index] for index in order]
        spaces = [(side.observation_space, side.action_space) for side in self.spec.sides]
        first_alike = np.array([spaces.index(pair) for pair in spaces])
        self._groups = first_alike[:, None] * len(cast) + np.argsort(order)
        growth = max(policy.state_bytes for policy in cast) - self.memory.shape[2]
        if growth > 0:
            self.memory = np.pad(self.memory, [(0, 0), (0, 0), (0, growth)])

    def start(
        self,
        slots: Indices,
        seeds: NDArray[np.uint32],
        keys: NDArray[np.uint64],
        lineups: NDArray[np.int32],
    ) -> None:
        """Begin an episode in each of `slots` `[k]`; `lineups` is `[k, sides]`."""
        slot_state = self.slot_state
        slot_state.seed[slots], slot_state.key[slots], slot_state.lineup[slots] = (
            seeds,
            keys,
            lineups,
        )
        for column in (slot_state.length, slot_state.returns, slot_state.digest, self.memory):
            column[slots] = 0
        with self.blaming_slots():
            self.env.reset(slots, seeds)
        if (over := self.frame.status[slots] != RUNNING).any():
            raise self._failure(slots[over.argmax()], "it ended before its first step")
        slot_state.live[slots] = True

    def ask(self, slots: Indices) -> ActionBatch:
        """What must be decided before the live `slots` can step. It changes nothing."""
        frame, slot_state = self.frame, self.slot_state
        slot, seat, keys, ends, stuck = books.list_rows(
            slots,
            frame.acting,
            self._seat_sides,
            self._groups,
            len(self._groups) * len(self._cast),
            self.openings,
            slot_state.seed,
            slot_state.key,
            slot_state.lineup,
            slot_state.length,
        )
        if stuck >= 0:
            raise self._failure(stuck, "it has not ended, and no seat is to act")
        places = slot if len(self._seat_sides) == 1 else slot * len(self._seat_sides) + seat
        observations, masks = _rows_of(frame.observation, places), _rows_of(frame.mask, places)
        actions = np.zeros((len(slot), self.actions.shape[2]), self.actions.dtype)
        turn = ActionBatch(
            slots, slot, seat, observations, masks, keys, actions, self._blocks(ends)
        )
        self._check_offer(turn)
        return turn

    def play_bots(self, turn: ActionBatch) -> None:
        """Decide the rows of every policy that is neither a network nor the caller."""
        for block in turn.blocks:
            space = block.side.action_space
            for policy, rows in block.groups:
                if policy.id == RANDOM.id:
                    actions = _random_actions(space, turn.keys[rows], turn.masks[rows])
                elif not policy.network and policy.id != CALLER.id:
                    with self.blaming_slots():
                        actions = self.env.act(
                            policy.id, turn.slot[rows], turn.seat[rows], turn.keys[rows]
                        )
                else:
                    continue
                turn.actions[rows, : space.size] = actions[:, : space.size]

    def questions(self, turn: ActionBatch) -> Iterator[tuple[Block, InferenceRequest]]:
        """What the networks must be asked, each with the rows that it covers."""
        for side, _, everyone in turn.blocks:
            groups = [group for group in everyone if group.policy.network]
            if not groups:
                continue
            rows = slice(groups[0].rows.start, groups[-1].rows.stop)
            seen, acted = side.observation_space, side.action_space
            question = InferenceRequest(
                policies=[group.policy.id for group in groups],
                counts=[group.rows.stop - group.rows.start for group in groups],
                observation_space=seen.text,
                action_space=acted.text,
                observations=np.asarray(turn.observations[rows, : seen.size], seen.row_dtype),
                masks=turn.masks[rows, : acted.mask_size] if self.spec.masked else None,
                keys=None if self.greedy else turn.keys[rows] >> _UNUSED_KEY_BITS,
                states=[self._state(turn, group) for group in groups],
            )
            yield Block(side, rows, groups), question

    def accept(self, turn: ActionBatch, block: Block, answer: InferenceReply) -> None:
        turn.actions[block.rows, : answer.actions.shape[1]] = answer.actions
        for (policy, rows), state in zip(block.groups, answer.states, strict=True):
            if state is not None:
                self.memory[turn.slot[rows], turn.seat[rows], : policy.state_bytes] = state

    def play(self, turn: ActionBatch) -> Indices:
        """Step a fully decided turn. Returns the slots whose episodes ended."""
        frame, slot_state = self.frame, self.slot_state
        self._check_actions(turn)
        for rows in (turn.actions, turn.observations)[: 1 + self.spec.uses_seed]:
            books.add_to_digests(
                _words(rows), turn.slot, turn.seat, slot_state.length, slot_state.digest
            )
        books.scatter(_words(turn.actions), turn.slot, turn.seat, _words(self.actions))
        with self.blaming_slots():
            self.env.step(turn.slots, self.actions)
        ended, broken = books.settle(
            turn.slots,
            frame.reward,
            frame.status,
            frame.reason,
            self._seat_sides,
            self.max_steps,
            slot_state.length,
            slot_state.returns,
        )
        if broken >= 0:
            rewards = frame.reward[broken]
            fault = "too large to grade" if np.isfinite(rewards).all() else "not finite"
            raise self._failure(broken, f"a reward is {fault}: {rewards.tolist()}")
        if len(ended):
            slot_state.live[ended] = False
            self._finish(ended)
        return ended

    def step(
        self, slots: Indices, answer_of: Callable[[InferenceRequest], InferenceReply] | None = None
    ) -> tuple[ActionBatch, Indices]:
        """One whole step, where nothing need be awaited. Returns the turn, and what ended."""
        turn = self.ask(slots)
        self.play_bots(turn)
        for block, question in self.questions(turn):
            assert answer_of, "a network is playing"
            self.accept(turn, block, answer_of(question))
        return turn, self.play(turn)

    def outcomes(self, ended: Indices) -> Outcomes:
        """How these slots' episodes ended. Valid until they start again."""
        frame, slot_state = self.frame, self.slot_state
        returns = slot_state.returns[ended] / self._side_sizes
        winner = frame.winner[ended]
        if returns.shape[1] == 1:
            winner[:] = NO_WINNER
        elif (undeclared := winner == UNDECLARED).any():
            best = returns == returns.max(axis=1, keepdims=True)
            by_return = np.where(best.sum(axis=1) == 1, best.argmax(axis=1), NO_WINNER)
            winner = np.where(undeclared, by_return, winner).astype(np.int8)
        digest = slot_state.digest[ended]
        for column in returns.T:
            digest = fold(digest, column.view(np.uint64))
        return Outcomes(
            returns=returns,
            winner=winner,
            length=slot_state.length[ended],
            truncated=frame.status[ended] == TRUNCATED,
            reason=frame.reason[ended] - np.int16(books.OUT_OF_STEPS),
            digest=digest,
            reasons=["max_steps", *self.env.reasons],
        )

    def _state(self, turn: ActionBatch, group: Group) -> NDArray[Any] | None:
        policy, rows = group
        if policy.state_bytes:
            return self.memory[turn.slot[rows], turn.seat[rows], : policy.state_bytes]
        if policy.episodes_each:
            return self.episode[turn.slot[rows]] // policy.episodes_each
        return None

    def _finish(self, ended: Indices) -> None:
        frame = self.frame
        cut = ended[frame.reason[ended] == books.OUT_OF_STEPS]
        if len(cut):
            frame.winner[cut] = UNDECLARED
            with self.blaming_slots():
                self.env.observe(cut)
            frame.status[cut], frame.reason[cut] = TRUNCATED, books.OUT_OF_STEPS
        if not self.spec.builtin:
            self._check_numbers(ended, frame.observation[ended].reshape(len(ended), -1))

    def _blocks(self, ends: Indices) -> list[Block]:
        by_side: dict[int, list[Group]] = {}
        stops = ends.tolist()
        for group, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
            if stop > start:
                side, rank = divmod(group, len(self._cast))
                by_side.setdefault(side, []).append(Group(self._cast[rank], slice(start, stop)))
        return [
            Block(self.spec.sides[side], slice(groups[0].rows.start, groups[-1].rows.stop), groups)
            for side, groups in by_side.items()
        ]

    def _check_numbers(self, slots: Indices, observations: NDArray[Any]) -> None:
        if observations.dtype.kind == "f" and (nan := np.isnan(observations)).any():
            raise self._failure(slots[nan.any(axis=1).argmax()], "an observation holds NaN")

    def _check_offer(self, turn: ActionBatch) -> None:
        self._check_numbers(turn.slot, turn.observations)
        for side, rows, _ in turn.blocks if self.spec.masked else ():
            row = books.first_without_action(turn.masks[rows], side.action_space.choices)
            if row >= 0:
                cause = f"seat {turn.seat[rows][row]} must act, and has no legal action"
                raise self._failure(turn.slot[rows][row], cause)

    def _check_actions(self, turn: ActionBatch) -> None:
        for side, rows, groups in turn.blocks:
            row = first_illegal(side.action_space, turn.actions[rows], turn.masks[rows])
            if row >= 0:
                row += rows.start
                policy = next(group.policy for group in groups if row < group.rows.stop)
                action = turn.actions[row, : side.action_space.size].tolist()
                raise self._failure(
                    turn.slot[row], f"{policy.id} chose the illegal action {action}"
                )

    @contextmanager
    def blaming_slots(self) -> Iterator[None]:
        try:
            yield
        except SlotError as error:
            raise self._failure(error.slot, error.cause) from None

    def _failure(self, slot: Any, cause: str) -> ScrimmageError:
        state = self.slot_state
        where = f"the episode with seed {state.seed[slot]}, step {state.length[slot]}"
        return ScrimmageError("env_failed", f"{self.spec.id} failed in {where}: {cause}", 422)


def first_illegal(space: Space, actions: NDArray[Any], masks: NDArray[np.bool_]) -> int:
    """The first of `actions` `[rows, width]` that may not be played, or -1."""
    return books.first_illegal(actions, masks, space.choices, space.bounds[0])


def _random_actions(space: Space, keys: NDArray[np.uint64], masks: NDArray[np.bool_]) -> Any:
    whole = np.concatenate([np.full(s.size, s.dtype.kind != "f") for s in space.leaves()])
    return books.random_actions(keys, masks, space.choices, *space.bounds, whole)


def _rows_of(column: NDArray[Any], places: Indices) -> NDArray[Any]:
    """Rows of `[slots, seats, width]`, by `slot * seats + seat`."""
    slots, seats, width = column.shape
    if not width:
        return np.empty((len(places), 0), column.dtype)
    return column.reshape(slots * seats, width).take(places, axis=0, mode="clip")


def _words(rows: NDArray[Any]) -> NDArray[Any]:
    """Rows as raw words, so that one or two compiled kernels hash every dtype."""
    return rows.view(np.uint8 if rows.shape[-1] * rows.itemsize % 4 else np.uint32)
