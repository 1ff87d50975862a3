"""Illegal actions: each fails the job, forfeits its episode, or is replaced by a random one."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import DRAW, TERMINATED
from scrimmage.services.env.play import slot_state
from scrimmage.services.env.play.actors import random_legal
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.policies.names import PolicyKind

if TYPE_CHECKING:
    from scrimmage.services.env.play.action_batch import ActionBatch
    from scrimmage.services.env.play.episode_batch import EpisodeBatch

NO_BOUNDS = (
    "A player that forfeited lost its game, but kept its return so far, since the environment "
    "states no least return. Go by wins, and not by returns."
)


def settle(batch: "EpisodeBatch", decisions: "ActionBatch") -> dict[int, list[int]]:
    """Apply the rule to each illegal action. Returns the sides that forfeit, by slot."""
    forfeits: dict[int, list[int]] = {}
    actions, masks = decisions.actions, decisions.masks
    for side, rows, groups in decisions.blocks:
        space, start = side.action_space, rows.start
        limits = space.choices, space.bounds[0]
        while start < rows.stop:
            rest = slice(start, rows.stop)
            if (found := slot_state.first_illegal(actions[rest], masks[rest], *limits)) < 0:
                break
            row, start = start + found, start + found + 1
            policy = next(group.policy for group in groups if row < group.rows.stop)
            by_default = "forfeit" if policy.kind is PolicyKind.LANGUAGE_MODEL else "fail"
            if (rule := batch.settings.on_illegal or by_default) == "fail":
                raise _failure(batch, decisions, policy, row, space.size)
            own, reply = slice(row, start), decisions.unanswered.get(row)
            if not (reply and reply.cut_off):
                batch.count(Count.ILLEGAL_ACTIONS, decisions.slot[own], decisions.seat[own])
            if rule == "random":
                actions[own, : space.size] = random_legal(
                    space, decisions.rng_keys[own], masks[own]
                )
            else:
                mark_illegal(space, actions[row])
                loser = batch.spec.seat_sides[decisions.seat[row]]
                forfeits.setdefault(int(decisions.slot[row]), []).append(loser)
    return forfeits


def mark_illegal(space: Space, action: NDArray[Any]) -> None:
    """Put each choice just below its range, which even a session's narrow log can hold."""
    choices = np.flatnonzero(space.choices)
    action[choices] = (space.bounds[0][choices] - 1).astype(np.int64)


def forfeit(batch: "EpisodeBatch", slot: int, sides: list[int]) -> None:
    """End a slot's episode with a step of which the environment hears nothing."""
    frame, state, slots = batch.frame, batch.slot_state, np.array([slot])
    with batch.explaining_errors():
        batch.env.observe(slots)
    seat_sides = list(batch.spec.seat_sides)
    sizes = np.bincount(seat_sides)
    so_far = state.returns[slot] / sizes
    bounds = batch.bounds
    if bounds is None and batch.spec.least_return is not None:
        bounds = (batch.spec.least_return, np.inf)
    final, winner = after_forfeit(so_far, np.isin(range(len(sizes)), sides), bounds)
    frame.reward[slot] = (final - so_far)[seat_sides]
    frame.acting[slot] = frame.mask[slot] = False
    frame.status[slot], frame.reason[slot] = TERMINATED, slot_state.FORFEIT
    frame.winner[slot], state.returns[slot] = winner, final * sizes
    state.length[slot] += 1
    if bounds is None:  # The grader fails any job whose score this could flatter.
        batch.warn(slots, NO_BOUNDS)


def _failure(
    batch: "EpisodeBatch", decisions: "ActionBatch", policy: Policy, row: int, size: int
) -> ScrimmageError:
    if reply := decisions.unanswered.get(row):
        cause = f"{policy.id:.200} twice gave no legal action, and was told: {reply.problem}"
    else:
        cause = f"{policy.id} chose the illegal action {decisions.actions[row, :size].tolist()}"
    return batch.failure(decisions.slot[row], cause)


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
