"""Means with their 95% intervals, from samples that arrive in parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Z95 = 1.959963984540054

_T95 = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004)


def t95(freedom: int) -> float:
    """Student's t at 97.5%, to five figures (Abramowitz and Stegun, 26.7.5), without scipy."""
    if freedom <= len(_T95):
        return _T95[freedom - 1]
    z = Z95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def unseen_share(samples: int) -> float:
    """The 97.5% upper bound on the probability of an outcome unseen in `samples` draws."""
    return 1 - 0.025 ** (1 / samples)


def wilson(rate: float, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for a rate, which keeps its width at 0 and at 1."""
    share = Z95**2 / trials
    half = math.sqrt(share * rate * (1 - rate) + share**2 / 4)
    low, high = ((rate + share / 2 + side) / (1 + share) for side in (-half, half))
    return low if rate > 0 else 0.0, high if rate < 1 else 1.0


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

    @property
    def variance(self) -> Any:
        return self.squares / np.maximum(self.count - 1, 1)

    def interval(self, bounds: tuple[float, float] | None = None) -> tuple[float, float] | None:
        """The mean's 95% interval, or None for a single sample.

        Identical samples do not rule out a rare other outcome. Where `bounds` limit how far
        off it could lie, the interval leaves room for it.
        """
        if self.count < 2:
            return None
        half = t95(self.count - 1) * math.sqrt(self.variance / self.count)
        if bounds is None or not bounds[0] <= self.mean <= bounds[1]:
            return self.mean - half, self.mean + half
        low, high = bounds
        if half == 0:
            share = unseen_share(self.count)
            return self.mean - share * (self.mean - low), self.mean + share * (high - self.mean)
        return max(self.mean - half, low), min(self.mean + half, high)


def _plain(*fields: Any) -> Moments:
    """Moments whose single numbers are Python's own, so that documents can hold them."""
    return Moments(*(field if np.ndim(field) else np.asarray(field).item() for field in fields))
