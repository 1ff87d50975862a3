from functools import reduce

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rliable import metrics

import scrimmage
from benchmarks import seed_intervals
from scrimmage.shared.comparisons import statistics
from scrimmage.shared.comparisons.improvement import Improvements
from scrimmage.shared.comparisons.scores import Scores, Seeds, unseen_reach

SCORES = st.integers(-8, 16).map(lambda eighths: eighths / 8)
SEEDS = st.integers(1, 7)


def scores_of(*envs):
    seeds = Seeds.of([np.array(env, float) for env in envs])
    return Scores.within(seeds, unseen_reach(seeds, True))


def improvement(first, second):
    values, intervals = Improvements([scores_of(*first), scores_of(*second)]).estimate().plain()
    return values[0][1], intervals[0][1]


def compare(normalize="none", **algorithms):
    rows = [
        {"algo": algo, "env": "x", "seed": seed, "score": score}
        for algo, scores in algorithms.items()
        for seed, score in enumerate(scores)
    ]
    return scrimmage.compare_scores(rows, normalize=normalize)


@settings(max_examples=25)
@given(st.data(), st.integers(1, 5))
def test_point_estimates_equal_rliable(data, envs):
    x, y = (data.draw(arrays(float, (data.draw(SEEDS), envs), elements=SCORES)) for _ in "xy")
    pairs = [
        (statistics.interquartile_mean, metrics.aggregate_iqm),
        (statistics.mean, metrics.aggregate_mean),
        (statistics.median, metrics.aggregate_median),
        (statistics.optimality_gap, metrics.aggregate_optimality_gap),
    ]
    for ours, theirs in pairs:
        value, interval = ours(scores_of(*x.T)).plain()
        assert value == pytest.approx(theirs(x), abs=1e-12)
        assert interval is None if len(x) == 1 else interval[0] <= value <= interval[1]
        assert interval is None or interval[0] < interval[1]
    chance, _ = improvement(x.T, y.T)
    assert chance == pytest.approx(metrics.probability_of_improvement(x, y))


def test_the_values_of_rliables_own_tests():
    x, y = np.array([[1.0, 2], [2, 2], [1, 1], [2, 1]]), np.array([[1.0, 1], [2, 2], [3, 3]])
    for aggregate in (statistics.mean, statistics.median, statistics.interquartile_mean):
        assert aggregate(scores_of(*x.T)).value == pytest.approx(1.5)
    assert improvement(x.T, y.T)[0] == pytest.approx(1 / 3)


def test_with_many_seeds_one_environments_interval_is_students():
    seeds = np.random.default_rng(0).normal(100, 40, 5000)
    low, high = scipy.stats.ttest_1samp(seeds, 0).confidence_interval()
    assert statistics.mean(scores_of(seeds)).plain()[1] == pytest.approx([low, high], abs=0.02)


def test_an_environment_with_more_seeds_counts_no_more():
    assert statistics.interquartile_mean(scores_of([0] * 2, [1] * 10)).value == pytest.approx(0.5)


@pytest.mark.parametrize("normalize", ["minmax", "none"])
@pytest.mark.parametrize("score", [500, 1, 0, -200])
@pytest.mark.parametrize("seeds", [3, 20])
def test_equal_seeds_leave_room_for_one_that_differs(score, seeds, normalize):
    (result,) = compare(normalize, a=[score] * seeds).algorithms
    intervals = [result[f"{name}_ci95"] for name in ("iqm", "mean", "median", "optimality_gap")]
    intervals += [result.envs[0].mean_score_ci95, *result.profile.ci95]
    assert all(low < high for low, high in intervals)


def test_a_rate_stays_within_0_and_1_and_a_shared_best_score_is_not_passed():
    (rate,) = compare(a=[0.99, 0.2, 1]).algorithms
    intervals = [rate.iqm_ci95, rate.mean_ci95, rate.median_ci95, rate.envs[0].mean_score_ci95]
    assert np.min([*intervals, *rate.profile.ci95]) == 0 and np.max(intervals) == 1
    unseen = scipy.stats.beta(0.5, 5).ppf(0.975)
    (solved,) = compare(a=[500] * 5).algorithms
    assert solved.mean_ci95 == pytest.approx([500 * (1 - unseen), 500])


def test_an_unseen_seed_may_do_as_badly_as_random_play():
    runs = Seeds.of([np.array([-150.0, -160])])
    assert unseen_reach(runs, True).ravel().tolist() == [-320, 0]
    assert unseen_reach(runs, True, -1200).ravel().tolist() == [-1200, 0]
    assert unseen_reach(runs, True, -100).ravel().tolist() == [-160, 0]
    assert unseen_reach(Seeds.of([np.array([3.0, 5])]), False, 40).ravel().tolist() == [0, 40]


def test_three_wins_over_three_losses_name_no_winner_but_four_do():
    three = compare(a=[7, 8, 9], b=[1, 2, 3])
    assert three.winner is None and three.improvements[0].ci95[0] < 0.5
    assert three.improvements[0].more_seeds == 1
    assert "about 1 more training seed of each" in three.conclusions[1]
    assert three.conclusions[1] in three.to_markdown() and three.conclusions[1] in three.to_latex()
    four = compare(a=[6, 7, 8, 9], b=[1, 2, 3, 4])
    assert four.winner == "a" and four.improvements[0].more_seeds is None
    assert four.conclusions == ["Best: a. One of its runs beats one of b with probability 1.00."]


def test_a_winner_must_beat_every_other_algorithm():
    tied = compare(a=[6, 8, 10, 12], b=[7, 9, 11, 13], c=[1, 2, 3, 4])
    assert tied.winner is None and tied.conclusions[1].startswith("b and a cannot be told apart")
    assert "no gap" in compare(a=[1, 4], b=[2, 3]).conclusions[1]


@pytest.mark.parametrize("envs", [1, 2, 3, 7])
@pytest.mark.parametrize(("m", "n"), [(2, 2), (2, 9), (3, 3), (3, 5), (4, 4), (5, 5), (8, 8)])
def test_equal_algorithms_are_told_apart_at_most_5_percent_of_the_time(m, n, envs):
    """Exactly, from scipy's distribution of Mann and Whitney's count of wins."""

    def runs_with(wins):
        """`[m]`: scores that beat `wins` of the scores 0 to n - 1 in all, as evenly as can be."""
        return (wins + np.arange(m)) // m - 0.5 + np.arange(m) / 100

    others = np.arange(n, dtype=float)
    tables = np.array([runs_with(wins) for wins in range(m * n + 1)])
    at_most = scipy.stats.mannwhitneyu(tables, others, alternative="less", method="exact", axis=-1)
    chances = reduce(np.convolve, [np.diff(at_most.pvalue, prepend=0)] * envs)
    totals = np.arange(len(chances))
    first = Seeds.of([tables[(totals + env) // envs] for env in range(envs)])
    second = Seeds.of([np.tile(others, (len(totals), 1))] * envs)
    _, low, high = (part[:, 0, 1] for part in Improvements([first, second]).estimate())
    assert chances[(low > 0.5) | (high < 0.5)].sum() <= 0.05


def test_the_seeds_that_are_asked_for_settle_the_gap_four_times_in_five():
    more, share = seed_intervals.settled(0.7, envs=3)
    assert more > 3 and 0.72 <= share <= 0.9


@pytest.mark.parametrize("minmax", [True, False])
@pytest.mark.parametrize(
    ("family", "envs"), [(seed_intervals.skewed, 3), (seed_intervals.failing, 1)]
)
def test_intervals_hold_with_three_skewed_or_failing_seeds(family, envs, minmax):
    assert seed_intervals.coverage(family, envs, 3, minmax, suites=5).min() >= 0.935
