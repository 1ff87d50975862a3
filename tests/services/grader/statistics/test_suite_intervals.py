"""A suite's intervals and duels, on simulated tasks whose true means are known."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.suite_intervals import OPPOSITES, SUITES, coverage, duels
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.limits import Limits


@pytest.mark.parametrize("episodes", [2, 5, 50])
@pytest.mark.parametrize("name", SUITES)
def test_the_interval_covers(name, episodes):
    assert coverage(SUITES[name], episodes)[0] >= 0.94


def test_large_samples_get_the_textbook_stratified_interval():
    generator = np.random.default_rng(0)
    tasks = [generator.normal(0, 1, 40_000), generator.normal(500, 3, 10_000)]
    suite = Moments.of_suite([Moments.of(task) for task in tasks])
    low, high = means.interval(suite, Limits())
    centre = np.mean([task.mean() for task in tasks])
    half = stats.norm.ppf(0.975) * np.hypot(*map(stats.sem, tasks)) / 2
    assert (centre - low, high - centre) == pytest.approx((half, half), rel=0.03)


@pytest.mark.parametrize("freedom", [2, 4, 20, 1000])
def test_the_widening_is_students(freedom):
    exact = stats.t.ppf(0.975, freedom) / stats.norm.ppf(0.975)
    assert exact <= means._student_factor(freedom, 0.05) < 1.05 * exact


@pytest.mark.slow
def test_a_duel_of_equals_is_seldom_accepted():
    results = duels(*OPPOSITES, trials=400)
    assert np.mean([result["verdict"] == "accepted" for result in results]) <= 0.05
    assert np.mean(["t1" in result["worse_tasks"] for result in results]) > 0.9
    assert np.mean([bool({*result["worse_tasks"]} - {"t1"}) for result in results]) <= 0.05
