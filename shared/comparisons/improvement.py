"""The probability of improvement between every two algorithms, and the seeds that would settle it.

The interval is Newcombe's (2006, method 5), which keeps its width where every seed wins. With its
continuity correction, it excludes a half only where Mann and Whitney's test would. So three seeds
that all beat three others, as happens by chance one time in ten, show nothing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from scrimmage.shared.comparisons.scores import Floats, Seeds
from scrimmage.shared.comparisons.statistics import Estimate

MOST_SEEDS = 2**20
"""A gap that would need more seeds than this counts as none."""
_Z95 = ndtri(0.975)
_Z_POWER = ndtri(0.8)
_HALVINGS = 30


class Improvements:
    """Every array is `[..., algorithms, algorithms]`, for the row's runs against the column's."""

    def __init__(self, algorithms: Sequence[Seeds]) -> None:
        """Each of `algorithms` has the same environments, and higher scores are better."""
        self._sizes = np.stack([seeds.sizes for seeds in algorithms])
        self._envs = self._sizes.shape[1]
        self.probability, variance = _mann_whitney(algorithms)
        # Where one algorithm varies far more than the other, DeLong's variance is the larger.
        observed = variance + np.swapaxes(variance, -1, -2)
        modelled = self._variance(self.probability, self._terms())
        self._widening = np.maximum(observed / np.where(modelled > 0, modelled, np.inf), 1)

    def estimate(self) -> Estimate:
        """The chance that a run beats one of the other algorithm, with ties as half."""
        terms = self._terms()
        inside = np.stack([self.probability] * 2)
        outside = np.stack([np.zeros_like(self.probability), np.ones_like(self.probability)])
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            excluded = self._excess(middle, terms) > 0
            inside = np.where(excluded, inside, middle)
            outside = np.where(excluded, middle, outside)
        varied = self._sizes.min(axis=1) > 1
        return Estimate(self.probability, *np.where(varied[:, None] & varied, outside, np.nan))

    def more_seeds(self) -> NDArray[np.int64]:
        """The seeds to add to both algorithms in each environment, or `MOST_SEEDS`.

        If the true probability is the one that was seen, that many show it four times in five.
        """
        too_few = np.zeros(self.probability.shape, np.int64)
        enough = too_few + MOST_SEEDS
        while (enough - too_few > 1).any():
            middle = (too_few + enough + 1) // 2
            terms = self._terms(middle[..., None])
            luck = _Z_POWER * np.sqrt(self._widening * self._variance(self.probability, terms))
            settles = self._excess(0.5, terms) > luck
            too_few = np.where(settles, too_few, middle)
            enough = np.where(settles, middle, enough)
        return enough

    def _terms(self, added: Any = 0) -> tuple[Floats, Floats, Floats]:
        """The two terms of Newcombe's variance, and half of the probability's largest step."""
        own = self._sizes[:, None] + added
        other = self._sizes + added
        step = 1 / (own * other * self._envs)
        overlapping = step * ((own + other) / 2 - 1)
        return step.mean(axis=-1), overlapping.mean(axis=-1), step.max(axis=-1) / 2

    def _variance(self, truth: Any, terms: tuple[Floats, Floats, Floats]) -> Floats:
        overlap = (1 - truth) / (2 - truth) + truth / (1 + truth)
        return truth * (1 - truth) * (terms[0] + terms[1] * overlap)

    def _excess(self, truth: Any, terms: tuple[Floats, Floats, Floats]) -> Floats:
        """Positive where what was seen lies further from `truth` than chance explains."""
        deviation = np.sqrt(self._widening * self._variance(truth, terms))
        return np.abs(self.probability - truth) - terms[2] - _Z95 * deviation


def _mann_whitney(algorithms: Sequence[Seeds]) -> tuple[Floats, Floats]:
    """The probabilities, and the part of their variance that is due to the row's seeds."""
    sizes = np.stack([seeds.sizes for seeds in algorithms])
    count, envs = sizes.shape
    runs = Seeds(np.concatenate([seeds.values for seeds in algorithms], axis=-1), sizes.ravel())
    owner, env = np.divmod(np.repeat(np.arange(sizes.size), runs.sizes), envs)
    # One key orders the runs by set of scores, then by environment, and then by score.
    distinct, ranks = np.unique(runs.values, return_inverse=True)
    sets = np.arange(runs.values.size // len(env)).reshape(*runs.values.shape[:-1], 1)
    starts = (sets * envs + env) * len(distinct)
    keys = starts + ranks.reshape(starts.shape)
    means = []
    variances = []
    for column in range(count):
        others = np.sort(keys[..., owner == column], axis=None)
        below = (others.searchsorted(keys) + others.searchsorted(keys, "right")) / 2
        beaten = Seeds((below - others.searchsorted(starts)) / sizes[column, env], runs.sizes)
        shape = (*keys.shape[:-1], count, envs)
        means.append(beaten.means.reshape(shape).mean(axis=-1))
        variances.append(beaten.variances_of_means.reshape(shape).mean(axis=-1) / envs)
    return np.stack(means, axis=-1), np.stack(variances, axis=-1)
