"""Means, variances and skewness of samples that arrive in parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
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
    tasks: tuple["Moments", ...] = ()
    """For a suite, each task's own moments. See `of_suite` for what the other fields then are."""

    @staticmethod
    def of(values: NDArray[np.float64], tasks: int = 1) -> "Moments":
        """The moments `[...]` of `values` `[..., samples]`, which take `tasks` tasks in turn."""
        if tasks > 1:
            return Moments.of_suite([Moments.of(values[..., k::tasks]) for k in range(tasks)])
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
    def of_suite(tasks: Sequence["Moments"]) -> "Moments":
        """The moments of a suite, from those of its tasks.

        The mean gives the same weight to each task that has a sample. Distances are measured from
        each task's own mean, since the differences between tasks are no chance.
        """
        if len(tasks) == 1:
            return tasks[0]
        table = np.broadcast_arrays(*(number for task in tasks for number in task.numbers))
        count, mean, squares, cubes, least, greatest = (np.array(table[k::6]) for k in range(6))
        whole = _plain(
            count.sum(axis=0),
            (mean * (count > 0)).sum(axis=0) / np.maximum((count > 0).sum(axis=0), 1),
            squares.sum(axis=0),
            cubes.sum(axis=0),
            least.min(axis=0),
            greatest.max(axis=0),
        )
        return replace(whole, tasks=tuple(tasks))

    @staticmethod
    def stacked(samples: Sequence["Moments"]) -> "Moments":
        """The moments `[samples]` of several samples, which may differ in size."""
        if samples[0].tasks:
            by_task = zip(*(each.tasks for each in samples), strict=True)
            return Moments.of_suite([Moments.stacked(task) for task in by_task])
        columns: Any = map(np.array, zip(*(each.numbers for each in samples), strict=True))
        return Moments(*columns)

    @staticmethod
    def running(values: NDArray[np.float64], tasks: int = 1) -> "Moments":
        """The moments `[samples]` of what comes before each of `values` `[samples]`.

        Values that take several `tasks` in turn give the moments before each pass over the tasks.
        """
        if tasks > 1:
            return Moments.of_suite([Moments.running(values[k::tasks]) for k in range(tasks)])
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
        if self.tasks:
            return Moments.of_suite([task[index] for task in self.tasks])
        return _plain(*(field[index] for field in self.numbers))

    def __add__(self, other: "Moments") -> "Moments":
        if self.tasks or other.tasks:
            pairs = zip_longest(self.tasks, other.tasks, fillvalue=Moments())
            return Moments.of_suite([ours + theirs for ours, theirs in pairs])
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
        if self.tasks:
            return Moments.of_suite([task.repeated(times) for task in self.tasks])
        return replace(
            self, count=self.count * times, squares=self.squares * times, cubes=self.cubes * times
        )

    @property
    def numbers(self) -> tuple[Any, ...]:
        return self.count, self.mean, self.squares, self.cubes, self.least, self.greatest

    @property
    def fewest(self) -> Any:
        """The count of the task that has the fewest samples, or else the whole count."""
        return np.min([task.count for task in self.tasks], axis=0) if self.tasks else self.count

    @property
    def variance(self) -> Any:
        return self.squares / np.maximum(self.count - 1, 1)


def _plain(*fields: Any) -> Moments:
    """Moments whose single numbers are Python's own, so that documents can hold them."""
    return Moments(*(field if np.ndim(field) else np.asarray(field).item() for field in fields))
