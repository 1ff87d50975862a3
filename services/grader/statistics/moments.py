"""Means, variances and skewness of samples that arrive in parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Z95 = 1.959963984540054


def difference_variances(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """`[n, n]`: the variance of the difference of any two of n estimates."""
    variance = np.diag(covariance)
    return np.maximum(variance[:, None] + variance - 2 * covariance, 0)


@dataclass(frozen=True)
class Moments:
    """A summary of independent samples of one number. Adding two gives the moments of both.

    Each field is a number, or an array `[...]` that summarizes many samples at once.
    """

    count: Any = 0
    mean: Any = 0.0
    squares: Any = 0.0
    """The sum of squared distances from the mean."""
    cubes: Any = 0.0
    """The sum of cubed distances from the mean."""
    least: Any = math.inf
    greatest: Any = -math.inf

    @staticmethod
    def of(values: NDArray[np.float64]) -> "Moments":
        """The moments `[...]` of `values` `[..., samples]`."""
        if not values.shape[-1]:
            return Moments()
        # Measured from the first value, equal values have a spread of exactly zero.
        offsets = values - values[..., :1]
        shift = offsets.mean(axis=-1)
        distances = offsets - shift[..., None]
        squares = distances * distances
        return _plain(
            values.shape[-1],
            values[..., 0] + shift,
            squares.sum(axis=-1),
            (squares * distances).sum(axis=-1),
            values.min(axis=-1),
            values.max(axis=-1),
        )

    @staticmethod
    def stacked(samples: Sequence["Moments"]) -> "Moments":
        """The moments `[samples]` of several samples, which may differ in size."""
        return Moments(*map(np.array, zip(*(vars(each).values() for each in samples), strict=True)))

    @staticmethod
    def running(values: NDArray[np.float64]) -> "Moments":
        """The moments `[samples]` of what comes before each of `values` `[samples]`."""
        count = np.arange(len(values))
        offsets = np.concatenate([[0], values[:-1] - values[0]])
        shift = np.cumsum(offsets) / np.maximum(count, 1)
        squares = np.maximum(np.cumsum(offsets**2) - count * shift**2, 0)
        return Moments(
            count,
            values[0] + shift,
            squares,
            np.cumsum(offsets**3) - 3 * shift * squares - count * shift**3,
            np.minimum.accumulate(np.concatenate([[math.inf], values[:-1]])),
            np.maximum.accumulate(np.concatenate([[-math.inf], values[:-1]])),
        )

    def __getitem__(self, index: int) -> "Moments":
        """One of the samples, where each field is an array."""
        return _plain(*(field[index] for field in vars(self).values()))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        between = gap * gap * self.count * share
        skew = between * (1 - 2 * share) + 3 * ((1 - share) * other.squares - share * self.squares)
        return _plain(
            count,
            self.mean + gap * share,
            self.squares + other.squares + between,
            self.cubes + other.cubes + gap * skew,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
        )

    def repeated(self, times: Any) -> "Moments":
        """The moments of a sample that is like this one, but `times` as large."""
        return replace(
            self, count=self.count * times, squares=self.squares * times, cubes=self.cubes * times
        )

    @property
    def variance(self) -> Any:
        return self.squares / np.maximum(self.count - 1, 1)


def _plain(*fields: Any) -> Moments:
    """Moments whose single numbers are Python's own, so that documents can hold them."""
    return Moments(*(field if np.ndim(field) else np.asarray(field).item() for field in fields))
