"""How often each value occurred, in bounded memory."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

MOST_BINS = 40
EXACT_VALUES = 2**20
"""Up to this many different values are kept as they are."""
_SKETCH_VALUES = 2**16


@dataclass(frozen=True)
class Distribution:
    """Beyond `EXACT_VALUES`, values lose their last binary digits, and neighbours merge."""

    values: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """`[values]`, rising."""
    counts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    dropped_bits: int = 0

    @property
    def exact(self) -> bool:
        return self.dropped_bits == 0

    def including(self, samples: NDArray[np.float64]) -> "Distribution":
        if not len(samples):
            return self
        new, new_counts = np.unique(_rounded(samples, self.dropped_bits), return_counts=True)
        at = np.searchsorted(self.values, new)
        values, counts = _merged(
            np.insert(self.values, at, new), np.insert(self.counts, at, new_counts)
        )
        bits = self.dropped_bits
        while len(values) > (_SKETCH_VALUES if bits else EXACT_VALUES):
            bits += 1
            values, counts = _merged(_rounded(values, bits), counts)
        return Distribution(values, counts, bits)

    def median(self) -> float:
        """The middle sample, or the lower of the two."""
        ends = np.cumsum(self.counts)
        return float(self.values[np.searchsorted(ends, (ends[-1] + 1) // 2)])

    def interquartile_mean(self) -> float:
        """The mean without the lowest and highest quarter, each rounded down to whole samples."""
        ends = np.cumsum(self.counts)
        cut = ends[-1] // 4
        kept = np.diff(np.clip(ends, cut, ends[-1] - cut), prepend=cut)
        return float((self.values * (kept / kept.sum())).sum())

    def histogram(self) -> dict[str, list[float]]:
        """`edges` `[bins + 1]` and `counts` `[bins]`. Bins of integers are equally wide."""
        low = self.values[0]
        high = self.values[-1]
        if low == high or (self.values == np.rint(self.values)).all():
            width = math.ceil((high - low + 1) / MOST_BINS)
            edges = low - 0.5 + float(width) * np.arange(math.ceil((high - low + 1) / width) + 1)
        else:
            edges = np.linspace(low, high, MOST_BINS + 1)
        below = np.concatenate([[0], np.cumsum(self.counts)])
        inner = below[np.searchsorted(self.values, edges[1:-1])]
        counts = np.diff(inner, prepend=0, append=below[-1])
        return {"edges": edges.tolist(), "counts": counts.tolist()}


def _rounded(values: NDArray[np.float64], bits: int) -> NDArray[np.float64]:
    """Each value moved to the middle of those that differ from it only in the last `bits`."""
    if not bits:
        return values
    kept = values.view(np.uint64) >> np.uint64(bits) << np.uint64(bits)
    return (kept | np.uint64(1 << (bits - 1))).view(np.float64)


def _merged(
    values: NDArray[np.float64], counts: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return values[starts], np.add.reduceat(counts, starts)
