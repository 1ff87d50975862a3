import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rliable import metrics

from benchmarks import seed_intervals
from scrimmage.services.grader.statistics.moments import wilson
from scrimmage.shared.comparisons import statistics

SCORES = st.integers(-8, 16).map(lambda eighths: eighths / 8)
SEEDS = st.integers(1, 7)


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
        value, interval = ours(list(x.T))
        assert value == pytest.approx(theirs(x), abs=1e-12)
        assert interval is None if len(x) == 1 else interval[0] <= value <= interval[1]
    chance = statistics.improvement(list(x.T), list(y.T)).value
    assert chance == pytest.approx(metrics.probability_of_improvement(x, y))


def test_the_values_of_rliables_own_tests():
    x, y = np.array([[1.0, 2], [2, 2], [1, 1], [2, 1]]), np.array([[1.0, 1], [2, 2], [3, 3]])
    for aggregate in (statistics.mean, statistics.median, statistics.interquartile_mean):
        assert aggregate(list(x.T)).value == pytest.approx(1.5)
    assert statistics.improvement(list(x.T), list(y.T)).value == pytest.approx(1 / 3)


def test_one_environments_interval_is_students():
    seeds = np.array([500.0, 150, 184])
    expected = scipy.stats.ttest_1samp(seeds, 0).confidence_interval()
    assert statistics.mean([seeds]).ci95 == pytest.approx(list(expected))


def test_an_environment_with_more_seeds_counts_no_more():
    assert statistics.interquartile_mean([np.zeros(2), np.ones(10)]).value == pytest.approx(0.5)


def test_three_wins_over_three_losses_are_not_certain():
    chance, (low, high) = statistics.improvement([np.arange(3.0) + 9], [np.arange(3.0)])
    assert (chance, high) == (1, 1) and 0.3 < low < 0.6


@pytest.mark.parametrize("wins", [0, 7, 40])
def test_wilsons_interval_equals_scipys(wins):
    expected = scipy.stats.binomtest(wins, 40).proportion_ci(method="wilson")
    assert wilson(wins / 40, 40) == pytest.approx(tuple(expected))


@pytest.mark.slow
@pytest.mark.parametrize("family", [seed_intervals.skewed, seed_intervals.two_humped])
def test_the_iqms_interval_covers_with_few_seeds(family):
    assert seed_intervals.coverage(family, envs=3, seeds=3)[0] >= 0.9
