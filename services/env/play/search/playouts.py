"""Copies of live episodes, which a search plays on without touching the episodes themselves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    DRAW,
    RUNNING,
    UNDECLARED,
    Indices,
    SlotError,
)
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.slot_state import count_step
from scrimmage.shared import rng
from scrimmage.shared.runtime.jit import jitable, kernel

Keys = NDArray[np.uint64]


class Positions(NamedTuple):
    """What the seat to move sees in some games. Each array's first axis is `[games]`."""

    sides: Indices
    observations: NDArray[Any]
    masks: NDArray[np.bool_]


class Playouts:
    """A copy of each of a batch's `slots`. Methods take `games`, which index the copies.

    A SlotError that it raises names a game, and not a slot.
    """

    def __init__(self, batch: EpisodeBatch, slots: Indices, keys: Keys) -> None:
        """All the chance in a copy comes from its key."""
        try:
            self.env = batch.env.copies(slots, keys)
        except SlotError as error:
            raise batch.failure(error.slot, f"it could not be copied: {error.cause}") from None
        self.frame = self.env.frame
        self.seat_sides = np.array(batch.spec.seat_sides)
        space = batch.spec.sides[0].action_space
        self.masks = self.frame.mask
        if not batch.spec.masked:
            self.masks = np.ones((*self.frame.acting.shape, space.mask_size), np.bool_)
        self.choices = np.zeros((*self.frame.acting.shape, 1), np.int64)
        """`[games, seats, 1]`: the next moves, counted from 0."""
        self._start = int(space.bounds[0][0])
        self._keys = keys
        self._max_steps = batch.settings.max_steps
        self._length = batch.slot_state.length[slots]
        self._returns = batch.slot_state.returns[slots]

    def restart(self) -> None:
        """Begin a new game in every copy."""
        self._length[:] = 0
        self._returns[:] = 0
        self.env.reset(np.arange(len(self._keys)), (self._keys >> np.uint64(32)).astype(np.uint32))

    def step(self, games: Indices) -> Indices:
        """Play the `choices` of `games`. Returns those that go on."""
        frame = self.frame
        self.env.step(games, self.choices + self._start if self._start else self.choices)
        _, broken = count_step(
            games,
            frame.reward,
            frame.status,
            frame.reason,
            self.seat_sides,
            self._max_steps,
            self._length,
            self._returns,
        )
        if broken >= 0:
            raise SlotError(broken, f"it gave the rewards {frame.reward[broken].tolist()}")
        running, stuck = _running(games, frame.status, frame.acting, self.masks)
        if stuck >= 0:
            raise SlotError(stuck, "a search needs exactly one seat to act, with a legal action")
        return running

    def step_at_random(self, games: Indices) -> Indices:
        """Play a random legal move in each of `games`. Returns those that go on."""
        acting = self.frame.acting
        _choose_at_random(games, acting, self.masks, self._keys, self._length, self.choices)
        return self.step(games)

    def positions(self, games: Indices) -> Positions:
        seats = self.frame.acting[games].argmax(axis=1)
        seen = self.frame.observation[games, seats]
        return Positions(self.seat_sides[seats], seen, self.masks[games, seats])

    def results(self, games: Indices) -> NDArray[np.float64]:
        """`[games, sides]`: 1 for the winner of a finished game, -1 for a loser and 0 in a draw.

        A game with one side has no winner, so its return is scaled from its bounds to that range.
        """
        returns = self._returns[games] / np.bincount(self.seat_sides)
        if returns.shape[1] == 1:
            assert self.env.spec.return_bounds, "admission requires them"
            return np.interp(returns, self.env.spec.return_bounds, (-1, 1))
        best = returns == returns.max(axis=1, keepdims=True)
        by_return = np.where(best.sum(axis=1) == 1, best.argmax(axis=1), DRAW)
        declared = self.frame.winner[games]
        winner = np.where(declared == UNDECLARED, by_return, declared)[:, None]
        won = winner == np.arange(returns.shape[1])
        return np.where(winner == DRAW, 0.0, 2.0 * won - 1)


@jitable
def acting_seat(acting: NDArray[np.bool_]) -> int:
    """The first seat that must act, from a game's flags `[seats]`."""
    for seat in range(len(acting)):
        if acting[seat]:
            return seat
    return 0


@kernel
def _running(
    games: Indices, status: NDArray[np.int8], acting: NDArray[np.bool_], masks: NDArray[np.bool_]
) -> tuple[Indices, int]:
    """The games that go on, and one of them in which no single seat has a move (or -1)."""
    running = np.empty(len(games), np.int64)
    count = 0
    for game in games:
        if status[game] != RUNNING:
            continue
        if acting[game].sum() != 1 or not masks[game, acting_seat(acting[game])].any():
            return running[:0], game
        running[count] = game
        count += 1
    return running[:count], -1


@kernel
def _choose_at_random(
    games: Indices,
    acting: NDArray[np.bool_],
    masks: NDArray[np.bool_],
    keys: Keys,
    length: NDArray[np.int32],
    choices: Indices,
) -> None:
    for game in games:
        seat = acting_seat(acting[game])
        mask = masks[game, seat]
        # The environment's own chance counts up from the key, so moves use a key derived from it.
        skip = rng.below(rng.fold(keys[game], -1), length[game], mask.sum())
        choice = -1
        while skip >= 0:
            choice += 1
            skip -= mask[choice]
        choices[game, seat, 0] = choice
