"""Which of a table's slots each batch in flight plays, and which episode is in each."""

import numpy as np

from scrimmage.services.env.environments.contract import Indices

THIN = 1024
"""Below this many slots, a batch's messages cost more than its steps do."""
THIN_A_POLICY = 64
"""Likewise for its forward passes, of which there is one for each policy."""
_EMPTY = -1


class SlotAllocator:
    """Each batch fills its own range of slots. As a round ends, the first takes the others over."""

    def __init__(self, slots: int, batches: int, policies: int = 1) -> None:
        self.batches = batches
        # Every range keeps a free slot, so that its batch can always begin again.
        self._thin = min(max(THIN, THIN_A_POLICY * policies), slots // batches - 1)
        self._ends = [slots * batch // batches for batch in range(batches + 1)]
        self._batch_of = np.full(slots, _EMPTY, np.int8)
        self._tickets = np.zeros(slots, np.int64)
        self._playing = [np.empty(0, np.int64)] * batches

    def size(self, batch: int) -> int:
        return self._ends[batch + 1] - self._ends[batch]

    def playing(self, batch: int) -> Indices:
        return self._playing[batch]

    def free(self, batch: int) -> Indices:
        first, stop = self._ends[batch : batch + 2]
        return np.flatnonzero(self._batch_of[first:stop] == _EMPTY) + first

    def seat(self, batch: int, slots: Indices, tickets: Indices) -> Indices:
        """Returns all that the batch now plays."""
        self._tickets[slots] = tickets
        return self._give(batch, slots)

    def leave(self, batch: int, ended: Indices) -> Indices:
        """Returns the tickets of the episodes that ended."""
        self._batch_of[ended] = _EMPTY
        self._playing[batch] = self._playing[batch][self._batch_of[self._playing[batch]] == batch]
        return self._tickets[ended]

    def merge(self, batch: int) -> bool:
        """Hand a thin batch over to the first, if that is playing too. Returns whether it did."""
        first, own = self._playing[0], self._playing[batch]
        if merges := batch > 0 and len(first) > 0 and len(first) + len(own) <= self._thin:
            self._give(0, own)
            self._playing[batch] = own[:0]
        return merges

    def _give(self, batch: int, slots: Indices) -> Indices:
        self._batch_of[slots] = batch
        self._playing[batch] = np.flatnonzero(self._batch_of == batch)
        return self._playing[batch]
