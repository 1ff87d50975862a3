import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import mean_intervals
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.limits import RATE, Limits

SAMPLES = st.lists(st.floats(-1e9, 1e9) | st.integers(-1, 1), min_size=2, max_size=30)


@pytest.mark.parametrize("error", [0.05, 1e-4])
@pytest.mark.parametrize("limits", [RATE, Limits(), Limits(random=0.1)])
@pytest.mark.parametrize(("wins", "count"), [(0, 20), (3, 10), (97, 100), (40, 40), (10, 10**6)])
def test_a_rate_gets_clopper_and_pearsons_interval(wins, count, limits, error):
    sample = Moments.of(1.0 * (np.arange(count) < wins))
    exact = stats.binomtest(wins, count).proportion_ci(1 - error)
    low, high = means.interval(sample, limits, error)
    assert (low, high) == pytest.approx(exact, abs=0.01 * (exact.high - exact.low))
    assert 0 <= low < high <= 1


def test_it_agrees_with_gaffkes_bound_by_simulation():
    generator = np.random.default_rng(0)
    returns = np.concatenate([generator.normal(260, 20, 27), [40, -15, 110]])
    weights = generator.dirichlet([1] * 30 + [0.5], 50_000)
    ceiling = 2 * returns.max() - returns.mean()
    low = np.quantile(weights @ [*returns, -200], 0.025)
    high = np.quantile(weights @ [*returns, ceiling], 0.975)
    found = means.interval(Moments.of(returns), Limits(random=-200))
    assert found == pytest.approx((low, high), abs=0.02 * (high - low))


@pytest.mark.parametrize("episodes", [10, 30, 100])
@pytest.mark.parametrize("name", ["500, but 50 in 3%", "300 +/- 2, but -100 in 1%"])
def test_it_covers_rare_failures_where_students_does_not(name, episodes):
    students, ours, _ = mean_intervals.coverage(mean_intervals.MADE_UP[name], episodes)
    assert students < 0.85 and ours >= 0.94


def test_a_paired_difference_leaves_room_for_a_failure_of_either_player():
    generator = np.random.default_rng(0)
    risky = mean_intervals.failing(300, -100, 0.01, noise=2).draw(generator, (1000, 100))
    safe = generator.normal(298, 2, 100)
    limits = Limits(random=-100)
    low, _ = means.difference_interval(*map(Moments.of, (risky, safe, risky - safe)), limits)
    _, high = means.difference_interval(*map(Moments.of, (safe, risky, safe - risky)), limits)
    assert (low < 0).all() and high == pytest.approx(-low)


@given(SAMPLES, st.none() | st.floats(-1e3, 1e3), st.sampled_from([None, (-5.0, 5.0)]))
def test_any_sample_has_a_finite_interval_around_its_mean(values, random, bounds):
    sample = Moments.of(np.array(values, float))
    floor, ceiling = means.extremes(sample, Limits(bounds, random))
    low, high = means.interval(sample, Limits(bounds, random))
    assert floor <= min(values) and max(values) <= ceiling
    assert np.isfinite([low, high]).all() and floor <= low <= sample.mean <= high <= ceiling


@pytest.mark.parametrize("random", [None, -500, -200, -150])
def test_equal_returns_have_an_interval_with_width(random):
    low, high = means.interval(Moments.of(np.full(100, -200.0)), Limits(random=random))
    assert high - low > 4


def test_moments_are_the_same_however_they_are_gathered():
    values = np.random.default_rng(0).exponential(size=50) + 1000
    whole = Moments.of(values[:-1])
    assert whole.cubes == pytest.approx(49 * stats.moment(values[:-1], 3))
    added = Moments() + Moments.of(values[:7]) + Moments.of(values[7:-1])
    assert added.numbers == pytest.approx(whole.numbers)
    assert Moments.running(values)[-1].numbers == pytest.approx(whole.numbers)
