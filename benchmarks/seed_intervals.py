"""How often the 95% intervals of `scrimmage compare` hold the true value, over simulated seeds."""

import sys

import numpy as np

from scrimmage.shared.comparisons import statistics

TRIALS = 1000
TRUTH_SEEDS = 20_000


def skewed(rng, envs):
    """Log-normal scores, whose scale and spread differ between environments."""
    scale, spread = rng.lognormal(-0.7, 0.7, (envs, 1)), rng.uniform(0.3, 1, (envs, 1))
    return lambda seeds: scale * rng.lognormal(0, spread, (envs, seeds))


def two_humped(rng, envs):
    """A run either learns or fails to, with a chance that depends on the environment."""
    chance, top = rng.uniform(0.3, 0.8, (envs, 1)), rng.uniform(0.6, 1.4, (envs, 1))

    def draw(seeds):
        learned, noise = rng.random((envs, seeds)) < chance, rng.normal(0, 1, (envs, seeds))
        return np.where(learned, top + 0.1 * noise, 0.1 + 0.05 * noise)

    return draw


def coverage(family, envs, seeds, trials=TRIALS, suites=20):
    """For the IQM, mean, median, optimality gap and probability of improvement, in that order.

    The trials are shared out between several suites of environments, so no lucky one decides.
    """
    rng, hits = np.random.default_rng([envs, seeds]), []
    for _ in range(suites):
        draw = family(rng, envs)
        many, others = draw(TRUTH_SEEDS), 0.8 * draw(TRUTH_SEEDS)
        middle = np.sort(many, axis=None)[many.size // 4 : -many.size // 4]
        truths = middle.mean(), many.mean(), np.median(many.mean(axis=1))
        truths += 1 - np.minimum(many, 1).mean(), (many > others).mean()
        for _ in range(trials // suites):
            scores = list(draw(seeds))
            estimates = (
                statistics.interquartile_mean(scores),
                statistics.mean(scores),
                statistics.median(scores),
                statistics.optimality_gap(scores),
                statistics.improvement(scores, list(0.8 * draw(seeds))),
            )
            pairs = zip(estimates, truths, strict=True)
            hits.append([low <= truth <= high for (_, (low, high)), truth in pairs])
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else TRIALS
    print("| Scores | Environments | Seeds | IQM | Mean | Median | Gap | Improvement |")
    print("|---" + "|--:" * 7 + "|")
    for family in (skewed, two_humped):
        for envs in (26, 3):
            for seeds in (3, 5, 10):
                shares = " | ".join(f"{s:.1%}" for s in coverage(family, envs, seeds, trials))
                print(f"| {family.__name__} | {envs} | {seeds} | {shares} |", flush=True)
