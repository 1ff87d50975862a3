"""How often `scrimmage compare` is right, over simulated training seeds.

It measures how often the 95% intervals hold the truth, how often a winner is named among equal
algorithms, and how often the seeds that it asks for settle a gap. Trials are a leading axis of the
arrays that the product's own functions take.
"""

import sys
from itertools import product

import numpy as np
from scipy.special import ndtri

from scrimmage.shared.comparisons import conclusions, statistics
from scrimmage.shared.comparisons.improvement import Improvements
from scrimmage.shared.comparisons.scores import Scores, Seeds, unseen_reach

TRIALS = 1000
TRUTH_SEEDS = 40_000
TRUTH_QUANTILES = 200
FIGURES = "IQM", "Mean", "Median", "Gap", "Profile", "Improvement"


def skewed(rng, envs):
    """Log-normal scores, whose scale and spread differ between environments."""
    scale = rng.lognormal(4, 0.7, (envs, 1))
    spread = rng.uniform(0.3, 1, (envs, 1))
    return lambda trials, seeds: scale * rng.lognormal(0, spread, (trials, envs, seeds))


def two_humped(rng, envs, chances=(0.3, 0.8), spread=10):
    """A run either learns or fails to, with a chance that depends on the environment."""
    chance = rng.uniform(*chances, (envs, 1))
    top = rng.uniform(60, 140, (envs, 1))

    def draw(trials, seeds):
        learned = rng.random((trials, envs, seeds)) < chance
        noise = rng.normal(0, 1, learned.shape)
        return np.where(learned, top + spread * noise, 10 + 5 * noise)

    return draw


def failing(rng, envs):
    """Three runs in ten fail, and the others score nearly the same."""
    return two_humped(rng, envs, chances=(0.7, 0.7), spread=2)


def solved(rng, envs):
    """A run scores exactly 0 or 1, so most runs tie."""
    return lambda trials, seeds: 1.0 * (rng.random((trials, envs, seeds)) < 0.5)


def seeds_of(table):
    """From `[trials, envs, seeds]`."""
    return Seeds.of(list(table.swapaxes(0, 1)))


def coverage(family, envs, seeds, minmax, algorithms=2, trials=TRIALS, suites=20):
    """The share of intervals that hold the truth, for each of `FIGURES`.

    The other algorithms score a fifth less. Under `minmax`, the truth is normalised by each trial's
    own bounds. The trials are shared out between several suites, so that no lucky one decides.
    """
    rng = np.random.default_rng([envs, seeds])
    hits = []
    trials //= suites
    for _ in range(suites):
        draw = family(rng, envs)
        many, others = draw(2, TRUTH_SEEDS)
        own = draw(trials, seeds)
        rivals = [0.8 * draw(trials, seeds) for _ in range(algorithms - 1)]
        pooled = np.concatenate([own, *rivals], axis=2)
        zero = pooled.min(axis=2)
        one = pooled.max(axis=2)
        if not minmax:
            zero = np.zeros_like(zero)
            one = np.full_like(one, 100)
        scores = Scores.within(seeds_of(own), unseen_reach(seeds_of(pooled), True))
        scores = scores.normalized(zero, one, minmax)
        quantiles = np.sort(many).reshape(envs, TRUTH_QUANTILES, -1).mean(axis=2)
        truth = (quantiles - zero[..., None]) / (one - zero)[..., None]
        ordered = np.sort(truth.reshape(trials, -1))
        quarter = ordered.shape[1] // 4
        chance = Improvements([seeds_of(own), *map(seeds_of, rivals or [own])]).estimate()
        pairs = [
            (statistics.interquartile_mean(scores), ordered[:, quarter:-quarter].mean(axis=1)),
            (statistics.mean(scores), ordered.mean(axis=1)),
            (statistics.median(scores), np.median(truth.mean(axis=2), axis=1)),
            (statistics.optimality_gap(scores), 1 - np.minimum(ordered, 1).mean(axis=1)),
            (statistics.profile(scores, np.array(0.5)), (ordered > 0.5).mean(axis=1)),
            ([part[:, 0, 1] for part in chance], (many > 0.8 * others).mean()),
        ]
        hits.append([((low <= true) & (true <= high)).mean() for (_, low, high), true in pairs])
    return np.mean(hits, axis=0)


def false_winners(family, algorithms, envs, seeds, trials=TRIALS):
    """The share of comparisons of equal algorithms that name a winner."""
    draw = family(np.random.default_rng([algorithms, envs, seeds]), envs)
    named = []
    for _ in range(trials // 100):
        matrix = Improvements([seeds_of(draw(100, seeds)) for _ in range(algorithms)])
        named.append(conclusions.winner(matrix.estimate().low).any(axis=1))
    return np.mean(named)


def settled(chance, envs, seeds=3, trials=TRIALS):
    """The seeds asked for after a probability near `chance` was seen, and how often they settle it.

    Scores are normal, and their true probability of improvement is the one that was seen.
    """
    rng = np.random.default_rng([envs, seeds])

    def compare(probability, count):
        first, second = rng.normal(size=(2, trials, envs, count))
        return Improvements([seeds_of(first + 2**0.5 * ndtri(probability)), seeds_of(second)])

    pilots = compare(chance, seeds)
    pilot = np.abs(pilots.probability[:, 0, 1] - chance).argmin()
    more = int(pilots.more_seeds()[pilot, 0, 1])
    sequel = compare(pilots.probability[pilot, 0, 1], seeds + more)
    return more, (sequel.estimate().low[:, 0, 1] > 0.5).mean()


def _print_table(headings, rows):
    print(f"\n| {' | '.join(headings)} |\n|---{'|--:' * (len(headings) - 1)}|")
    for row in rows:
        cells = (f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else TRIALS
    families = skewed, two_humped, failing
    for algorithms, minmax in ((2, True), (2, False), (1, True)):
        print(f"\n{algorithms} algorithms, {'min-max' if minmax else 'fixed'} bounds")
        _print_table(
            ["Scores", "Environments", "Seeds", *FIGURES[: 6 if algorithms > 1 else 5]],
            (
                [family.__name__, envs, seeds, *shares[: 6 if algorithms > 1 else 5]]
                for family, envs, seeds in product(families, (1, 3, 26), (3, 5, 10))
                for shares in [coverage(family, envs, seeds, minmax, algorithms, trials)]
            ),
        )
    counts = 2, 3, 4, 5, 10, 20
    _print_table(
        ["Scores", "Equal algorithms", "Environments", *(f"{n} seeds" for n in counts)],
        (
            [family.__name__, k, envs, *(false_winners(family, k, envs, n, many) for n in counts)]
            for family, k, envs in product((failing, solved), (2, 3, 10), (1, 2, 3, 26))
            # With two algorithms the rate is near 5%, and it takes more trials to tell the side.
            for many in [trials * (10 if k == 2 else 1)]
        ),
    )
    _print_table(
        ["Probability", "Environments", "More seeds", "Settled"],
        ([p, e, *settled(p, e, trials=trials)] for p, e in product((0.6, 0.7, 0.8), (1, 3))),
    )
