"""Which episode of the leased shards each slot plays, and which batch each slot is in."""

import math
import mmap
from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.messages.batches import MAX_SHARD, Outcomes, Shard

MAX_SHARDS = 128
SMALL_BATCH = 1024
"""Below this many slots, a batch's messages cost more than its steps do."""
SMALL_BATCH_PER_POLICY = 64
"""The same holds for its forward passes, of which there is one for each policy."""
_EMPTY = -1


class ShardBuffer:
    """The leased shards of one job: the episodes that have yet to start, and the outcomes so far.

    Each shard has a block of MAX_SHARD rows in the outcome columns. So a batch's outcomes are
    stored in one step, however many shards they belong to.
    """

    def __init__(self) -> None:
        self.shards: dict[int, Shard] = {}
        """By block."""
        self.unfinished = 0
        self._waiting: deque[int] = deque()
        self._started = 0
        """How many episodes of the first waiting shard have started."""
        self._lost: deque[int] = deque()
        """The rows of episodes that wait to start again."""
        self.restarts: Counter[int] = Counter()
        """By row, how often each unfinished episode has been put back."""
        self._remaining = np.zeros(MAX_SHARDS, np.int64)
        self._columns: dict[str, NDArray[Any]] = {}
        self._warnings: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
        """By block."""

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting or self._lost)

    @property
    def waiting(self) -> int:
        """How many episodes wait for a slot."""
        unstarted = sum(len(self.shards[block]) for block in self._waiting) - self._started
        return unstarted + len(self._lost)

    def add(self, shard: Shard) -> None:
        block = next(block for block in range(MAX_SHARDS) if block not in self.shards)
        self.shards[block] = shard
        self._waiting.append(block)
        self._remaining[block] = len(shard)
        self.unfinished += len(shard)

    def take(self, most: int) -> list[NDArray[Any]]:
        """The rows, numbers, seeds, random keys and line-ups of up to `most` waiting episodes."""
        parts = []
        while most and self._lost:
            block, start = divmod(self._lost.popleft(), MAX_SHARD)
            parts.append(self._episodes(block, start, start + 1))
            most -= 1
        while most and self._waiting:
            block = self._waiting[0]
            shard = self.shards[block]
            start = self._started
            stop = self._started = min(start + most, len(shard))
            parts.append(self._episodes(block, start, stop))
            most -= stop - start
            if stop == len(shard):
                self._waiting.popleft()
                self._started = 0
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def put_back(self, rows: Indices) -> None:
        """Have these episodes start again, before any other."""
        self._lost.extend(rows.tolist())
        self.restarts.update(rows.tolist())

    def finish(self, rows: Indices, outcomes: Outcomes) -> list[tuple[Shard, Outcomes]]:
        """Store these episodes' outcomes. Removes and returns the shards that they complete."""
        for name, values in vars(outcomes).items():
            if isinstance(values, np.ndarray):
                if name not in self._columns:
                    shape = (MAX_SHARDS * MAX_SHARD, *values.shape[1:])
                    self._columns[name] = _sparse_array(shape, values.dtype)
                self._columns[name][rows] = values
        for text, episodes in outcomes.warnings.items():
            for row in rows[episodes].tolist():
                self._warnings[row // MAX_SHARD].setdefault(text, []).append(row % MAX_SHARD)
        if self.restarts:
            for row in rows.tolist():
                self.restarts.pop(row, None)
        finished = np.bincount(rows // MAX_SHARD, minlength=MAX_SHARDS)
        self._remaining -= finished
        self.unfinished -= len(rows)
        complete = np.flatnonzero((self._remaining == 0) & (finished > 0)).tolist()
        return [self._remove(block, outcomes) for block in complete]

    def _episodes(self, block: int, start: int, stop: int) -> list[NDArray[Any]]:
        shard = self.shards[block]
        offsets = np.arange(start, stop)
        labels = (offsets + block * MAX_SHARD, offsets + shard.start)
        columns = (shard.seeds, shard.keys, shard.lineups)
        return [*labels, *(column[start:stop] for column in columns)]

    def _remove(self, block: int, latest: Outcomes) -> tuple[Shard, Outcomes]:
        shard = self.shards.pop(block)
        rows = slice(block * MAX_SHARD, block * MAX_SHARD + len(shard))
        columns: dict[str, Any] = {name: own[rows].copy() for name, own in self._columns.items()}
        used, codes = np.unique(columns["reason"], return_inverse=True)
        columns["reason"] = codes.astype(np.int16)
        if (counts := columns.get("counts")) is not None:  # They would be most of a delivery.
            columns["counts"] = counts.astype(np.min_scalar_type(counts.max()))
        warnings = self._warnings.pop(block, {})
        reasons = [latest.reasons[i] for i in used]
        keys = latest.info_keys
        return shard, Outcomes(**columns, reasons=reasons, info_keys=keys, warnings=warnings)


def _sparse_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array whose rows take memory only once they are written.

    numpy asks for huge pages for a large array, and clearing those costs a small job milliseconds.
    """
    pages = mmap.mmap(-1, max(math.prod(shape) * dtype.itemsize, 1), access=mmap.ACCESS_COPY)
    return np.ndarray(shape, dtype, pages)


class SlotAllocator:
    """Gives each batch its own range of slots. As a round ends, the first batch takes over all."""

    def __init__(self, slots: int, batches: int, policies: int = 1) -> None:
        self.batches = batches
        # Every range keeps a free slot, so that its batch can always begin again.
        self._small = min(max(SMALL_BATCH, SMALL_BATCH_PER_POLICY * policies), slots // batches - 1)
        self._ends = [slots * batch // batches for batch in range(batches + 1)]
        self._batch_of = np.full(slots, _EMPTY, np.int16)
        self._rows = np.zeros(slots, np.int64)
        self._playing = [np.empty(0, np.int64)] * batches

    def size(self, batch: int) -> int:
        return self._ends[batch + 1] - self._ends[batch]

    def playing(self, batch: int) -> Indices:
        return self._playing[batch]

    def free(self, batch: int) -> Indices:
        first, stop = self._ends[batch : batch + 2]
        return np.flatnonzero(self._batch_of[first:stop] == _EMPTY) + first

    def fill(self, batch: int, slots: Indices, rows: Indices) -> Indices:
        """Put the episodes with these buffer rows in `slots`. Returns all the batch's slots."""
        self._rows[slots] = rows
        return self._assign(batch, slots)

    def release(self, batch: int, ended: Indices) -> Indices:
        """Free these slots. Returns the buffer rows of their episodes."""
        self._batch_of[ended] = _EMPTY
        self._playing[batch] = self._playing[batch][self._batch_of[self._playing[batch]] == batch]
        return self._rows[ended]

    def merge(self, batch: int) -> bool:
        """Hand a small batch over to the first, if that is playing too. Returns whether it did."""
        first = self._playing[0]
        own = self._playing[batch]
        if merges := batch > 0 and len(first) > 0 and len(first) + len(own) <= self._small:
            self._assign(0, own)
            self._playing[batch] = own[:0]
        return merges

    def _assign(self, batch: int, slots: Indices) -> Indices:
        self._batch_of[slots] = batch
        self._playing[batch] = np.flatnonzero(self._batch_of == batch)
        return self._playing[batch]
