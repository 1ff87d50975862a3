"""A session's bookkeeping for each slot, compiled.

Sessions have few slots, so numpy's cost for each call would be most of a step. The arrays are
those of `TimeStepBuilder` and `SessionEpisodes`, and each has a first axis of slots.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, TERMINATED, TRUNCATED, Indices
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER
from scrimmage.shared.contracts.messages.live_steps import StepKind
from scrimmage.shared.runtime.jit import kernel

Flags = NDArray[np.bool_]
Codes = NDArray[np.int8]
Rewards = NDArray[np.float64]
"""`[slots, seats of the client]`"""

_FIRST, _MID, _LAST = map(int, StepKind)


@kernel
def clear(fresh: Flags, reported: Rewards, status: Codes, winner: Codes) -> None:
    for slot in range(len(fresh)):
        fresh[slot] = False
        status[slot] = RUNNING
        winner[slot] = NO_WINNER
        for rank in range(reported.shape[1]):
            reported[slot, rank] = 0


@kernel
def seat_client(
    slots: Indices,
    lineups: NDArray[Any],
    seats: Indices,
    seat_count: int,
    side: Indices,
    own_seats: Indices,
    pending: Rewards,
    fresh: Flags,
) -> None:
    """Note the client's seats in the episodes that have begun. It is policy 0 of each line-up."""
    for row, slot in enumerate(slots):
        own = 0
        while lineups[row, own]:
            own += 1
        side[slot] = own
        fresh[slot] = True
        for rank in range(own_seats.shape[1]):
            own_seats[slot, rank] = slot * seat_count + seats[own, rank]
            pending[slot, rank] = 0


@kernel
def add_rewards(
    slots: Indices, own_seats: Indices, rewards: NDArray[np.float64], pending: Rewards
) -> None:
    for slot in slots:
        for rank in range(pending.shape[1]):
            pending[slot, rank] += rewards[own_seats[slot, rank]]


@kernel
def report(fresh: Flags, pending: Rewards, reported: Rewards) -> None:
    for slot in range(len(fresh)):
        if not fresh[slot]:
            for rank in range(pending.shape[1]):
                reported[slot, rank] += pending[slot, rank]
                pending[slot, rank] = 0


@kernel
def end(
    ended: Indices,
    fresh: Flags,
    pending: Rewards,
    reported: Rewards,
    truncated: Flags,
    winners: Codes,
    status: Codes,
    winner: Codes,
) -> None:
    """`truncated` and `winners` have a row for each of `ended`."""
    for row, slot in enumerate(ended):
        # An episode that ended before the client's first turn is graded, but the client sees none.
        if not fresh[slot]:
            status[slot] = TRUNCATED if truncated[row] else TERMINATED
            winner[slot] = winners[row]
            for rank in range(pending.shape[1]):
                reported[slot, rank] = pending[slot, rank]
                pending[slot, rank] = 0


@kernel
def classify(
    fresh: Flags, live: Flags, status: Codes, kinds: Codes, terminated: Flags, truncated: Flags
) -> None:
    for slot in range(len(fresh)):
        over = status[slot] != RUNNING or not live[slot]
        kinds[slot] = _LAST if over else _FIRST if fresh[slot] else _MID
        terminated[slot] = status[slot] == TERMINATED
        truncated[slot] = status[slot] == TRUNCATED


@kernel
def split(live: Flags, began: Indices) -> tuple[Indices, Indices, int]:
    """The slots that are playing, those that are not, and the least of `began`."""
    order = np.empty(len(live), np.int64)
    playing = 0
    over = 0
    for slot in range(len(live)):
        over += live[slot]
    oldest = began[0]
    for slot in range(len(live)):
        order[playing if live[slot] else over] = slot
        playing = playing + live[slot]
        over = over + (not live[slot])
        oldest = min(oldest, began[slot])
    return order[:playing], order[playing:], int(oldest)


@kernel
def own_actions(
    actions: NDArray[np.float64], row_slot: Indices, row_seat: Indices, ranks: Indices
) -> NDArray[np.float64]:
    """The client's `actions` `[slots, seats of the client, size]` for these rows."""
    own = np.empty((len(row_slot), actions.shape[2]))
    for row in range(len(own)):
        for column in range(own.shape[1]):
            own[row, column] = actions[row_slot[row], ranks[row_seat[row]], column]
    return own


def warm_up() -> None:
    """Compile or load every kernel, which is slow the first time."""
    slot = np.zeros(1, np.int64)
    seats = np.zeros((1, 1), np.int64)
    rewards = np.zeros((1, 1))
    flags = np.zeros(1, np.bool_)
    codes = np.zeros(1, np.int8)
    clear(flags, rewards, codes, codes)
    seat_client(slot, seats.astype(np.int32), seats, 1, slot, seats, rewards, flags)
    add_rewards(slot, seats, rewards[0], rewards)
    report(flags, rewards, rewards)
    end(slot, flags, rewards, rewards, flags, codes, codes, codes)
    classify(flags, flags, codes, codes, flags, flags)
    split(flags, slot)
    own_actions(rewards[None], slot, slot, slot)
