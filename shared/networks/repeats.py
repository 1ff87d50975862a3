"""Finds the rows of a batch that repeat others, as the first positions of a board game do."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared import rng
from scrimmage.shared.runtime.jit import kernel

FEWEST_ROWS = 256
"""In a smaller batch, looking for repeats costs more than their passes do."""

Indices = NDArray[np.int64]


class DistinctRows(NamedTuple):
    firsts: Indices
    """`[distinct]`: the first row with each value."""
    places: Indices
    """`[rows]`: indices into `firsts`."""
    counts: Indices
    """`[groups]`: how many of `firsts` each group has."""


def may_repeat(observations: NDArray[Any]) -> bool:
    return len(observations) >= FEWEST_ROWS and observations.dtype.kind in "biu"


def distinct_rows(observations: NDArray[Any], counts: list[int]) -> DistinctRows:
    """`counts` cuts `observations` `[rows, size]` into groups, which are not compared."""
    rows = np.require(observations, requirements=["C", "W"])
    rows = rows.view(np.uint8 if rows[0].nbytes % 4 else np.uint32)
    return DistinctRows(*_distinct(rows, np.array(counts), _multipliers(rows.shape[1])))


@lru_cache(maxsize=64)
def _multipliers(width: int) -> NDArray[np.uint64]:
    return rng.derive(0, 0, np.arange(width))


@kernel
def _distinct(
    rows: NDArray[Any], counts: Indices, multipliers: NDArray[np.uint64]
) -> tuple[Indices, Indices, Indices]:
    """The kernel of `distinct_rows`. It compares whole rows, so hash collisions do no harm."""
    firsts = np.empty(len(rows), np.int64)
    places = np.empty(len(rows), np.int64)
    kept = np.empty_like(counts)
    table = np.empty(4 * len(rows), np.int32)
    start = found = 0
    for group, count in enumerate(counts):
        before = found
        size = 4 * count
        for cell in range(size):
            table[cell] = -1
        for row in range(start, start + count):
            total = np.uint64(0)
            for column in range(rows.shape[1]):
                total += np.uint64(rows[np.uint64(row), column]) * multipliers[column]
            cell = np.int64(total >> np.uint64(32)) * size >> 32
            while table[cell] >= 0:
                earlier = np.uint64(firsts[table[cell]])
                difference = np.uint32(0)
                for column in range(rows.shape[1]):
                    difference |= rows[np.uint64(row), column] ^ rows[earlier, column]
                if not difference:
                    break
                cell = cell + 1 if cell + 1 < size else 0
            if table[cell] < 0:
                table[cell] = found
                firsts[found] = row
                found += 1
            places[row] = table[cell]
        kept[group] = found - before
        start = start + count
    return firsts[:found], places, kept
