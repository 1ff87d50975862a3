"""The play loop's state for each slot, and its compiled kernels.

Kernels index with unsigned numbers, so that numba does not test each index for a negative value.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, TRUNCATED, Indices
from scrimmage.shared.rng import below, fold, normal, uniform
from scrimmage.shared.runtime.jit import jitable, kernel
from scrimmage.shared.scores import MAX_RETURN

OUT_OF_STEPS = -1
"""The reason of an episode that the play loop cut short."""
FORFEIT = -2
"""The reason of one that it ended for an illegal action."""


class SlotState(NamedTuple):
    live: NDArray[np.bool_]
    seed: NDArray[np.uint32]
    rng_key: NDArray[np.uint64]
    lineup: NDArray[np.int32]
    """`[slots, sides]`: indices into `EpisodeBatch.policies`."""
    length: NDArray[np.int32]
    returns: NDArray[np.float64]
    """`[slots, sides]`: summed over the side's seats."""
    digest: NDArray[np.uint64]

    @staticmethod
    def allocate(slots: int, sides: int) -> "SlotState":
        return SlotState(
            live=np.zeros(slots, np.bool_),
            seed=np.zeros(slots, np.uint32),
            rng_key=np.zeros(slots, np.uint64),
            lineup=np.zeros((slots, sides), np.int32),
            length=np.zeros(slots, np.int32),
            returns=np.zeros((slots, sides), np.float64),
            digest=np.zeros(slots, np.uint64),
        )


@kernel
def list_rows(
    slots: Indices,
    acting: NDArray[np.bool_],
    seat_sides: Indices,
    groups: Indices,
    group_count: int,
    openings: int,
    seed: NDArray[np.uint32],
    rng_key: NDArray[np.uint64],
    lineup: NDArray[np.int32],
    length: NDArray[np.int32],
) -> tuple[Indices, Indices, NDArray[np.uint64], Indices, int]:
    """Sort the acting seats by group: `groups[side, policy]`, with the openings as last policy.

    Returns each row's slot, seat and random key, where each group ends, and a slot in which no
    seat acts (or -1).
    """
    seats = acting.shape[1]
    group_of = np.empty(len(slots) * seats, np.uint32)
    counts = np.zeros(group_count, np.int64)
    stuck = np.int64(-1)
    rows = 0
    for slot in slots.view(np.uint64):
        before = rows
        for seat in range(seats):
            if acting[slot, seat]:
                side = np.uint64(seat_sides[seat])
                policy = groups.shape[1] - 1 if length[slot] < openings else lineup[slot, side]
                group_of[np.uint64(rows)] = group = np.uint32(groups[side, np.uint64(policy)])
                counts[group] += 1
                rows += 1
        if rows == before:
            stuck = np.int64(slot)
    cursor = counts
    start = 0
    for index in range(group_count):
        size = counts[index]  # `cursor` is the same array, so this is read first.
        cursor[index] = start
        start += size

    row_slot = np.empty(rows, np.int64)
    row_seat = np.empty(rows, np.int64)
    row_key = np.empty(rows, np.uint64)
    rows = 0
    for slot in slots.view(np.uint64):
        # Openings follow the environment's seed, so that both games of a pair begin alike.
        source = fold(seed[slot], -2) if length[slot] < openings else rng_key[slot]
        for seat in range(seats):
            if acting[slot, seat]:
                group = group_of[np.uint64(rows)]
                row = np.uint64(cursor[group])
                cursor[group] += 1
                row_slot[row] = slot
                row_seat[row] = seat
                row_key[row] = fold(source, length[slot] * seats + seat)
                rows += 1
    return row_slot, row_seat, row_key, cursor, int(stuck)


@kernel
def first_without_action(masks: NDArray[np.bool_], choices: Indices) -> int:
    """The first row whose mask allows nothing in some column, or -1."""
    for row in range(len(masks)):
        offset = 0
        for count in choices:
            allowed = count == 0
            for choice in range(offset, offset + count):
                allowed |= masks[row, choice]
            if not allowed:
                return row
            offset += count
    return -1


@kernel
def first_illegal(
    actions: NDArray[Any], masks: NDArray[np.bool_], choices: Indices, low: NDArray[np.float64]
) -> int:
    """The first row whose action is not finite, not a choice or masked, or -1."""
    for row in range(len(actions)):
        offset = 0
        for column in range(len(choices)):
            value = np.float64(actions[row, column])
            if choices[column] == 0:
                if not np.isfinite(value):
                    return row
                continue
            choice = value - low[column]
            if not 0 <= choice < choices[column] or choice != np.int64(choice):
                return row
            if masks.shape[1] and not masks[row, offset + np.int64(choice)]:
                return row
            offset += choices[column]
    return -1


@kernel
def random_actions(
    rng_keys: NDArray[np.uint64],
    masks: NDArray[np.bool_],
    choices: Indices,
    low: NDArray[np.float64],
    high: NDArray[np.float64],
    whole: NDArray[np.bool_],
) -> NDArray[np.float64]:
    """Uniform over legal choices and bounded ranges; normal where a bound is infinite."""
    actions = np.empty((len(rng_keys), len(choices)), np.float64)
    for row in range(len(rng_keys)):
        key = rng_keys[row]
        offset = 0
        for column in range(len(choices)):
            count = choices[column]
            least = low[column]
            most = high[column] + whole[column]
            if count and masks.shape[1]:
                legal = 0
                for choice in range(count):
                    legal += masks[row, offset + choice]
                skip = below(key, column, legal)
                choice = -1
                while skip >= 0:
                    choice += 1
                    skip -= masks[row, offset + choice]
                value = least + choice
                offset += count
            elif np.isfinite(least) and np.isfinite(most):
                share = uniform(key, column)
                value = least * (1 - share) + most * share
            elif np.isfinite(least):
                value = least + abs(normal(key, column))
            elif np.isfinite(most):
                value = most - abs(normal(key, column))
            else:
                value = normal(key, column)
            actions[row, column] = min(np.floor(value), high[column]) if whole[column] else value
    return actions


@kernel
def record_rows(
    actions: NDArray[Any],
    seen: NDArray[Any],
    row_slot: Indices,
    row_seat: Indices,
    length: NDArray[np.int32],
    digest: NDArray[np.uint64],
    into: NDArray[Any],
) -> None:
    """Hash the rows of `actions` and of `seen`, and set `into[row_slot, row_seat] = actions`."""
    _add_to_digests(actions, row_slot, row_seat, length, digest)
    _add_to_digests(seen, row_slot, row_seat, length, digest)
    for row in range(len(actions)):
        slot = np.uint64(row_slot[row])
        seat = np.uint64(row_seat[row])
        for column in range(actions.shape[1]):
            into[slot, seat, column] = actions[row, column]


@jitable
def _add_to_digests(
    words: NDArray[Any],
    row_slot: Indices,
    row_seat: Indices,
    length: NDArray[np.int32],
    digest: NDArray[np.uint64],
) -> None:
    """Hash each row of `words` into its episode. It adds, so row order does not matter."""
    for row in range(len(words)):
        slot = np.uint64(row_slot[row])
        bits = np.uint64(length[slot]) << np.uint64(32) | np.uint64(row_seat[row])
        for column in range(words.shape[1]):
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xD6E8FEB86659FD93)
            bits += np.uint64(words[row, column])
        digest[slot] += fold(bits, words.shape[1])


@kernel
def final_digests(
    digest: NDArray[np.uint64], ended: Indices, returns: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """The digests of `ended`, with the bits of their `returns` `[episodes, sides]` folded in."""
    finals = np.empty(len(ended), np.uint64)
    for row in range(len(ended)):
        finals[row] = digest[ended[row]]
        for side in range(returns.shape[1]):
            finals[row] = fold(finals[row], returns[row, side])
    return finals


@kernel
def count_step(
    slots: Indices,
    reward: NDArray[np.float64],
    status: NDArray[np.int8],
    reason: NDArray[np.int16],
    seat_sides: Indices,
    max_steps: int,
    length: NDArray[np.int32],
    returns: NDArray[np.float64],
) -> tuple[Indices, int]:
    """Count a step. Returns the slots that ended, and one whose return has diverged (or -1)."""
    ended = np.empty(len(slots), np.int64)
    count = 0
    broken = np.int64(-1)
    for slot in slots.view(np.uint64):
        length[slot] += 1
        for seat in range(len(seat_sides)):
            side = np.uint64(seat_sides[seat])
            returns[slot, side] = total = returns[slot, side] + reward[slot, seat]
            if not abs(total) <= MAX_RETURN:
                broken = np.int64(slot)
        if status[slot] == RUNNING and length[slot] >= max_steps:
            status[slot] = TRUNCATED
            reason[slot] = OUT_OF_STEPS
        if status[slot] != RUNNING:
            ended[count] = slot
            count += 1
    return ended[:count], int(broken)
