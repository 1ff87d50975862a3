"""One algorithm's scores over training seeds, and how far an unseen seed's score could lie.

No interval of a mean holds without a limit on how badly a further seed can fail (Bahadur and
Savage, 1956), so every set of scores comes with such limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Seeds:
    """Values in groups, such as environments. Leading axes hold further sets of the same sizes."""

    values: Floats
    """`[..., runs]`: the first group's seeds, then the second's, and so on."""
    sizes: Counts
    """`[groups]`"""

    @staticmethod
    def of(groups: Sequence[Floats]) -> "Seeds":
        """From an array `[..., seeds]` for each group."""
        return Seeds(np.concatenate(groups, axis=-1), np.array([g.shape[-1] for g in groups]))

    def reduced(self, operation: np.ufunc, values: NDArray[Any] | None = None) -> Floats:
        """`[..., groups]`: such as the sum or the maximum of each group's `values`."""
        starts = np.cumsum(self.sizes) - self.sizes
        return operation.reduceat(self.values if values is None else values, starts, axis=-1)

    def for_each_run(self, of_groups: Floats) -> Floats:
        """From `[..., groups]` to `[..., runs]`."""
        return np.repeat(of_groups, self.sizes, axis=-1)

    @cached_property
    def means(self) -> Floats:
        return self.reduced(np.add) / self.sizes

    @cached_property
    def variances_of_means(self) -> Floats:
        squares = self.reduced(np.add, (self.values - self.for_each_run(self.means)) ** 2)
        return squares / np.maximum(self.sizes - 1, 1) / self.sizes


@dataclass(frozen=True)
class Scores(Seeds):
    """Seeds in each environment. Each further field is `[2, ..., envs]`, with the low end first."""

    reach: Floats
    """The least and the most that an unseen seed is taken to score."""
    possible: Floats
    """What no score can pass: 0 and 1 for a rate, and otherwise infinite."""
    beyond: Floats
    """The share of further seeds that would pass a bound that these seeds have set themselves."""

    @staticmethod
    def within(own: Seeds, reach: Floats) -> "Scores":
        """`reach` is as `unseen_reach` gives it."""
        rate = (reach[0] == 0) & (reach[1] == 1)
        possible = np.stack([np.where(rate, 0, -np.inf), np.where(rate, 1, np.inf)])
        return Scores(own.values, own.sizes, reach, possible, np.zeros_like(reach))

    def normalized(self, zero: Floats, one: Floats, observed: bool) -> "Scores":
        """On the scale on which `zero` and `one` `[..., envs]` count as 0 and 1.

        Bounds that were `observed` in these very runs are too close together, and in the same way
        in every environment. So more environments do not average that error out.
        """
        width = one - zero
        values = (self.values - self.for_each_run(zero)) / self.for_each_run(width)
        reach = np.sort((self.reach - zero) / width, axis=0)
        # Whatever the runs scored, a further one may do as badly as what counts as 0.
        reach[0] = np.minimum(reach[0], 0)
        possible = np.sort((self.possible - zero) / width, axis=0)
        holds = [self.reduced(np.minimum, values) <= 0, self.reduced(np.maximum, values) >= 1]
        beyond = observed * np.stack(holds) / (self.sizes + 1)
        return Scores(values, self.sizes, reach, possible, beyond)

    def as_rates(self, values: NDArray[Any]) -> "Scores":
        """The same runs with other `values` `[..., runs]`, which lie between 0 and 1."""
        zeros = np.zeros((*values.shape[:-1], len(self.sizes)))
        ends = np.stack([zeros, zeros + 1])
        beyond = np.stack([zeros + share for share in self.beyond])
        return Scores(values.astype(float), self.sizes, ends, ends, beyond)

    def capped(self, most: float) -> "Scores":
        return replace(
            self,
            values=np.minimum(self.values, most),
            reach=np.minimum(self.reach, most),
            possible=np.minimum(self.possible, most),
        )


def unseen_reach(runs: Seeds, higher_is_better: bool, failure: Any = np.nan) -> Floats:
    """`[2, ..., envs]`: what an unseen seed may score, given the `runs` of all algorithms.

    That is anything from 0 to twice the most extreme score. Where `failure` `[envs]`, the score of
    a run that fails to learn, is known, the bad end is that or the worst run instead. Scores that
    all lie between 0 and 1 are taken for rates. A positive best score that several runs share, such
    as CartPole's 500, is taken for the maximum.
    """
    least = runs.reduced(np.minimum)
    most = runs.reduced(np.maximum)
    shared = runs.reduced(np.add, 1 * (runs.values == runs.for_each_run(most))) > 1
    known = np.isfinite(failure)
    low = np.where(known & higher_is_better, np.fmin(least, failure), 2 * least)
    high = np.where(shared & higher_is_better, most, 2 * most)
    high = np.where(known & (not higher_is_better), np.fmax(most, failure), high)
    low = np.minimum(low, 0)
    rate = (low == 0) & (np.fmax(most, failure) <= 1)
    high = np.fmax(np.maximum(high, 0), failure)
    return np.stack([low, np.where(rate, 1, high)])
