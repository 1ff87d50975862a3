"""The sufficient statistics for ratings. They do not depend on the order of the games."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCORES = np.array([0.0, 0.5, 1.0])
PAIR_MARGINS = SCORES[:, None] + SCORES - 1
"""`[3, 3]`: a pair of games, from -1 (both lost) to 1 (both won)."""


@dataclass(frozen=True)
class Tally:
    """Pairs of games, one from each side on the same seed, counted for each pairing."""

    players: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """`[pairings, 2]`, the lower index first. Results are that player's."""
    counts: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 3, 3), np.int64))
    """`[pairings, 3, 3]`: by loss, draw or win on the first side, and then on the second."""
    hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty((0, 2), np.uint64))
    """`[pairings, 2]`: the least and the greatest hash of a pair."""
    games_each: int = 2
    """1 where players do not swap sides. A game then stands for a pair, with its result twice."""

    @staticmethod
    def of(
        players: NDArray[np.integer[Any]],
        outcomes: NDArray[np.integer[Any]],
        hashes: NDArray[np.uint64],
    ) -> "Tally":
        """From `players` `[pairs, 2]`, `outcomes` `[pairs, games_each]` and `hashes` `[pairs]`."""
        counts = np.zeros((len(players), 3, 3), np.int64)
        counts[np.arange(len(players)), outcomes[:, 0], outcomes[:, -1]] = 1
        both = np.stack([hashes, hashes], axis=1)
        return Tally() + Tally(players.astype(np.int64), counts, both, outcomes.shape[1])

    def __len__(self) -> int:
        return len(self.players)

    def __add__(self, other: "Tally") -> "Tally":
        if not len(other):
            return self
        players = np.concatenate([self.players, other.players])
        keys = players[:, 0] << 32 | players[:, 1]
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        counts = np.add.reduceat(np.concatenate([self.counts, other.counts])[order], starts)
        least, greatest = np.concatenate([self.hashes, other.hashes])[order].T
        hashes = [np.minimum.reduceat(least, starts), np.maximum.reduceat(greatest, starts)]
        return Tally(players[order[starts]], counts, np.stack(hashes, axis=1), other.games_each)

    def between(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """`[pairings]`: those whose players are both `chosen` `[players]`."""
        return chosen[self.players[:, 0]] & chosen[self.players[:, 1]]

    def select(self, kept: NDArray[np.bool_]) -> "Tally":
        return Tally(self.players[kept], self.counts[kept], self.hashes[kept], self.games_each)

    def counted_once(self, chosen: NDArray[np.bool_]) -> "Tally":
        """A tally with only one pair for each `chosen` pairing, whose pairs were all the same."""
        counts = np.where(chosen[:, None, None], np.minimum(self.counts, 1), self.counts)
        return replace(self, counts=counts)

    @cached_property
    def pairs(self) -> NDArray[np.int64]:
        return self.counts.sum(axis=(1, 2))

    @property
    def games(self) -> int:
        return self.games_each * int(self.pairs.sum())

    @property
    def repeated(self) -> NDArray[np.bool_]:
        """`[pairings]`: whether every pair was the same two games."""
        return self.hashes[:, 0] == self.hashes[:, 1]

    @cached_property
    def record(self) -> NDArray[np.int64]:
        """`[pairings, 3]`: games lost, drawn and won."""
        return (self.counts.sum(axis=1) + self.counts.sum(axis=2)) * self.games_each // 2

    @cached_property
    def margin(self) -> NDArray[np.float64]:
        """`[pairings]`: the sum of the pairs' margins."""
        return (self.counts * PAIR_MARGINS).sum(axis=(1, 2))

    def per_player(self, values: NDArray[Any], players: int) -> NDArray[np.float64]:
        """`[players]`: the sum of `values` `[pairings]` over each one's pairings."""
        return np.bincount(self.players.ravel(), np.repeat(values, 2), players).astype(float)

    def records(self, players: int) -> NDArray[np.int64]:
        """`[players, 3]`: games lost, drawn and won."""
        records = np.zeros((players, 3), np.int64)
        np.add.at(records, self.players[:, 0], self.record)
        np.add.at(records, self.players[:, 1], self.record[:, ::-1])
        return records

    def square(self, values: NDArray[Any], players: int, sign: int = 1) -> NDArray[Any]:
        """`[players, players]`: `values` `[pairings]` above the diagonal, times `sign` below."""
        matrix = np.zeros((players, players), values.dtype)
        matrix[self.players[:, 0], self.players[:, 1]] = values
        matrix[self.players[:, 1], self.players[:, 0]] = values * sign
        return matrix
