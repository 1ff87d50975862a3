"""Illegal actions: each fails the job, forfeits its episode, or is replaced by a random one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    DRAW,
    TERMINATED,
    Environment,
    Indices,
    SlotError,
)
from scrimmage.services.env.play import slot_state
from scrimmage.services.env.play.action_batch import ActionBatch, random_legal
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.texts import NO_TEXT
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.options import OnIllegal

NO_BOUNDS = (
    "A player that forfeited lost its game, but kept its return so far, since the environment "
    "states no least return. Go by wins, and not by returns."
)


def first_illegal(space: Space, actions: NDArray[Any], masks: NDArray[np.bool_]) -> int:
    """The first of `actions` `[rows, width]` that may not be played, or -1."""
    row = slot_state.first_illegal(actions, masks, space.choices, space.bounds[0])
    if space.has_text:
        firsts = [columns.start for columns, _ in space.text_parts.values()]
        marked = (actions[: None if row < 0 else row, firsts] == NO_TEXT).any(axis=1)
        return int(marked.argmax()) if marked.any() else row
    return row


def settle(
    decisions: ActionBatch,
    on_illegal: OnIllegal | None,
    count: Callable[[Count, Indices, Indices], None],
) -> dict[int, list[int]]:
    """Apply the rule to each illegal action. Returns the seats that forfeit, by slot."""
    forfeits: dict[int, list[int]] = {}
    for side, rows, groups in decisions.blocks:
        space = side.action_space
        while (found := first_illegal(space, decisions.actions[rows], decisions.masks[rows])) >= 0:
            row = rows.start + found
            rows = slice(row + 1, rows.stop)
            policy = next(group.policy for group in groups if row < group.rows.stop)
            slot = int(decisions.slot[row])
            rule = on_illegal or policy.traits.on_illegal
            if rule == "fail":
                raise SlotError(slot, _cause(decisions, policy, row, space))
            own = slice(row, row + 1)
            if row not in decisions.no_action or decisions.no_action[row].counts_as_illegal:
                count(Count.ILLEGAL_ACTIONS, decisions.slot[own], decisions.seat[own])
            if rule == "random":
                drawn = random_legal(space, decisions.rng_keys[own], decisions.masks[own])
                decisions.actions[own, : space.size] = drawn
            else:
                mark_illegal(space, decisions.actions[row])
                forfeits.setdefault(slot, []).append(int(decisions.seat[row]))
    return forfeits


def _cause(decisions: ActionBatch, policy: Policy, row: int, space: Space) -> str:
    if row in decisions.no_action:
        return f"{policy.id:.200} {decisions.no_action[row].cause}"
    action = decisions.actions[row, : space.size]
    shown = f"{space.unpack(action)!r:.200}" if space.has_text else action.tolist()
    return f"{policy.id} chose the illegal action {shown}"


def mark_illegal(space: Space, action: NDArray[Any]) -> None:
    """Put each choice just below its range, which even a session's narrow log can hold."""
    choices = np.flatnonzero(space.choices)
    action[choices] = (space.bounds[0][choices] - 1).astype(np.int64)
    for columns, _ in space.text_parts.values():
        action[columns.start] = NO_TEXT


def forfeit(
    env: Environment,
    state: slot_state.SlotState,
    slot: int,
    seats: list[int],
    bounds: tuple[float, float] | None,
) -> None:
    """End a slot's episode as lost by the sides of `seats`. The environment is not stepped."""
    env.observe(np.array([slot]))
    seat_sides = np.array(env.spec.seat_sides)
    sizes = np.bincount(seat_sides)
    so_far = state.returns[slot] / sizes
    final, winner = after_forfeit(so_far, np.isin(range(len(sizes)), seat_sides[seats]), bounds)
    frame = env.frame
    frame.reward[slot] = (final - so_far)[seat_sides]
    frame.acting[slot] = False
    frame.mask[slot] = False
    frame.status[slot] = TERMINATED
    frame.reason[slot] = slot_state.FORFEIT
    frame.winner[slot] = winner
    state.returns[slot] = final * sizes
    state.length[slot] += 1


def after_forfeit(
    returns: NDArray[np.float64], forfeited: NDArray[np.bool_], bounds: tuple[float, float] | None
) -> tuple[NDArray[np.float64], int]:
    """The sides' final returns and the winner, from their returns so far. Both are `[sides]`.

    A side that forfeits gets the least return, so that ending an episode early never pays. The best
    of the others wins, and where two sides play for the same stake it gets that stake.
    """
    final = returns.copy()
    if bounds:
        low, high = bounds
        final[forfeited] = np.minimum(returns[forfeited], low)
        if len(returns) == 2 and low == -high:
            final[~forfeited] = high
    if forfeited.all():
        return final, DRAW
    best = np.flatnonzero(~forfeited & (final == final[~forfeited].max()))
    return final, int(best[0]) if len(best) == 1 else DRAW
