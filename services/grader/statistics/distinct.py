"""Counting different hashes in bounded memory, by keeping only the smallest."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

EXACT_HASHES = 2**20
"""The count is exact below this, and has a standard error of 0.1% beyond."""


@dataclass(frozen=True)
class Distinct:
    smallest: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def exact(self) -> bool:
        return len(self.smallest) < EXACT_HASHES

    @property
    def count(self) -> int:
        if self.exact:
            return len(self.smallest)
        return round((EXACT_HASHES - 1) * 2.0**64 / float(self.smallest[-1]))

    def including(self, hashes: NDArray[np.uint64]) -> "Distinct":
        """`hashes` `[n]` must be well mixed."""
        if not self.exact:
            hashes = hashes[hashes < self.smallest[-1]]
        if not len(hashes):
            return self
        hashes = np.sort(hashes)
        both = np.insert(self.smallest, np.searchsorted(self.smallest, hashes), hashes)
        return Distinct(both[np.concatenate([[True], both[1:] != both[:-1]])][:EXACT_HASHES])
