"""Fills each step of a game of turns with few networks, and many rows of each."""

import numpy as np

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.networks.families import FEW_ROWS

MANY_NETWORKS = 24
"""A step costs as much as ten passes, so with fewer networks it does not pay to take more steps."""


class FullestFirst:
    """Steps only the slots of the half of the networks that have the most rows waiting.

    Those moves lengthen the other half's queues, so a ranking needs a third fewer passes. Episodes
    do not depend on the order in which slots are stepped.
    """

    def __init__(self, batch: EpisodeBatch) -> None:
        self._batch = batch
        self._seat_sides = np.array(batch.spec.seat_sides)
        self._networks = np.array([policy.network for policy in batch.policies])
        is_compiled = batch.spec.step_cost == "compiled"
        searches = any(policy.network and policy.simulations for policy in batch.policies)
        self._fewest = 2 if searches else MANY_NETWORKS
        """A search makes a pass for every simulation, so its steps cost little beside those."""
        self._applies = is_compiled and self._networks.sum() >= self._fewest
        self._waited = np.ones(len(self._networks), np.int64)
        """A network's rows count once for each step that they have waited, so none starves."""

    def select(self, slots: Indices) -> Indices:
        if not self._applies:
            return slots
        rows, seats = self._batch.frame.acting.take(slots, axis=0).nonzero()
        if len(rows) != len(slots):
            return slots  # Several seats act at once.
        movers = self._batch.slot_state.lineup[slots, self._seat_sides.take(seats)]
        waiting = np.bincount(movers, minlength=len(self._networks)) * self._networks
        count = np.count_nonzero(waiting)
        if count < self._fewest or len(slots) > FEW_ROWS * count:
            return slots
        need = waiting * self._waited
        chosen = (need >= np.sort(need)[-(count // 2)]) | (waiting == 0)
        self._waited = np.where(chosen, 1, self._waited + 1)
        return slots[chosen.take(movers)]
