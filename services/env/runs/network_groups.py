"""Plays a job's networks in groups, where they do not all fit in the cache at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.jobs.plans import Policy


class NetworkGroups:
    """Steps the slots of a few networks at a time, where the cache cannot hold all of a job's.

    Stepping every slot would load each network again at every step, as the oldest is dropped.
    """

    def __init__(self, policies: Sequence[Policy], size: int) -> None:
        self._bots = np.array([not policy.network for policy in policies])
        self._allowed = np.zeros_like(self._bots)
        self._size = size

    def select(self, slots: Indices, lineups: NDArray[np.int32], episodes: Indices) -> Indices:
        """The slots to step now. `lineups` is `[slots, sides]`, and `episodes` their numbers."""
        if not (fits := self._allowed[lineups].all(axis=1)).any():
            self._allowed = self._bots.copy()
            room = self._size
            # The oldest episodes come first, since shards are committed in order.
            for lineup in lineups[np.argsort(episodes)]:
                room -= len({*lineup[~self._allowed[lineup]].tolist()})
                self._allowed[lineup] = True
                if room < len(lineup):
                    break
            fits = self._allowed[lineups].all(axis=1)
        return slots[fits]
