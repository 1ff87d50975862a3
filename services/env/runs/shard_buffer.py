"""The shards of one job that a worker holds: episodes yet to start, and outcomes so far."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.messages import MAX_SHARD, Outcomes, Shard

MAX_HELD = 128


@dataclass
class Held:
    entry: bytes
    shard: Shard
    started: int = 0


class ShardBuffer:
    """An episode's ticket, `bay * MAX_SHARD + offset`, is its row in the outcome columns.

    So a batch's outcomes are filed at once, however many shards they belong to.
    """

    def __init__(self) -> None:
        self.bays: dict[int, Held] = {}
        self.unfinished = 0
        self._waiting: deque[int] = deque()
        self._remaining = np.zeros(MAX_HELD, np.int64)
        self._columns: dict[str, NDArray[Any]] = {}

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, entry: bytes, shard: Shard) -> None:
        bay = next(bay for bay in range(MAX_HELD) if bay not in self.bays)
        self.bays[bay] = Held(entry, shard)
        self._waiting.append(bay)
        self._remaining[bay] = len(shard)
        self.unfinished += len(shard)

    def take(self, most: int) -> list[NDArray[Any]]:
        """The tickets, numbers, seeds, keys and line-ups of up to `most` waiting episodes."""
        parts = []
        while most and self._waiting:
            bay = self._waiting[0]
            held = self.bays[bay]
            shard, start = held.shard, held.started
            stop = held.started = min(start + most, len(shard))
            offsets = np.arange(start, stop)
            labels = (offsets + bay * MAX_SHARD, offsets + shard.start)
            columns = (shard.seeds, shard.keys, shard.lineups)
            parts.append([*labels, *(column[start:stop] for column in columns)])
            most -= stop - start
            if stop == len(shard):
                self._waiting.popleft()
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def file(self, tickets: Indices, outcomes: Outcomes) -> list[tuple[Held, Outcomes]]:
        """Keep these outcomes. Returns the shards that they complete, which leave the hand."""
        for name, values in vars(outcomes).items():
            if isinstance(values, np.ndarray):
                if name not in self._columns:
                    shape = (MAX_HELD * MAX_SHARD, *values.shape[1:])
                    self._columns[name] = np.empty(shape, values.dtype)
                self._columns[name][tickets] = values
        filed = np.bincount(tickets // MAX_SHARD, minlength=MAX_HELD)
        self._remaining -= filed
        self.unfinished -= len(tickets)
        complete = np.flatnonzero((self._remaining == 0) & (filed > 0)).tolist()
        return [self._remove(bay, outcomes.reasons) for bay in complete]

    def _remove(self, bay: int, reasons: list[str]) -> tuple[Held, Outcomes]:
        held = self.bays.pop(bay)
        rows = slice(bay * MAX_SHARD, bay * MAX_SHARD + len(held.shard))
        columns = {name: column[rows].copy() for name, column in self._columns.items()}
        used, codes = np.unique(columns["reason"], return_inverse=True)
        columns["reason"] = codes.astype(np.int16)
        return held, Outcomes(**columns, reasons=[reasons[code] for code in used])
