import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.simulated import episodes_of, make_plan
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.distribution import Distribution
from scrimmage.services.grader.statistics.moments import Moments, t95


def summary_of(returns, cuts=(), digests=None, **plan_fields):
    returns = np.asarray(returns, float).reshape(len(returns), -1)
    plan = make_plan(returns.shape[1], sides=returns.shape[1], **plan_fields)
    judge = RunJudge(plan, len(returns))
    round_ = judge.next_round()
    whole = episodes_of(plan, round_, lambda players, sides, counters: (returns, digests))
    for start, stop in zip((0, *cuts), (*cuts, len(returns)), strict=True):
        columns = {k: v[start:stop] for k, v in vars(whole).items() if isinstance(v, np.ndarray)}
        judge.add(round_, dataclasses.replace(whole, start=start, **columns))
        judge.summary()
    assert judge.next_round() is None
    return json.loads(json.dumps(judge.summary(), allow_nan=False))


@pytest.mark.parametrize("freedom", [*range(1, 14), 30, 1000])
def test_t_quantile_matches_scipy(freedom):
    assert t95(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-5)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e6, 1e6) | st.integers(-3, 3), min_size=2, max_size=60))
def test_grades_match_scipy(returns):
    summary = summary_of(returns, cuts=(1,))
    (player,) = summary["players"]
    half = stats.t.ppf(0.975, len(returns) - 1) * np.std(returns, ddof=1) / len(returns) ** 0.5
    mean = np.mean(returns)
    assert player["mean_return_ci95"] == pytest.approx(
        [mean - half, mean + half], abs=half / 1e4 + 1e-6
    )
    assert player["iqm_return"] == pytest.approx(stats.trim_mean(returns, 0.25), abs=1e-6)
    assert sum(player["return_histogram"]["counts"]) == len(returns)
    assert player["wins"] is None
    assert summary["notable"]["best"] == np.argmax(returns)
    assert summary["notable"]["worst"] == np.argmin(returns)


def test_cuts_change_no_bit():
    first = np.random.default_rng(0).normal(size=150_000)
    returns = np.stack([first, -first], axis=1)
    assert summary_of(returns) == summary_of(returns, cuts=(2, 8192, 65_536, 70_000, 149_998))


def test_the_interval_is_over_pairs():
    """Whoever starts wins, so every pair is even, however much single games vary."""
    returns = [[1, -1], [-1, 1]] * 50 + [[0, 0], [0, 0]]
    first = summary_of(returns, bounds=(-1, 1))["players"][0]
    assert first["mean_return_ci95"] == [0, 0]
    assert (first["wins"], first["draws"], first["losses"]) == (50, 2, 50)
    assert first["normalized_return"] == 0.5


def test_an_interval_of_no_width_says_what_it_may_have_missed():
    summary = summary_of([0] * 10, digests=np.arange(10, dtype=np.uint64))
    assert summary["players"][0]["mean_return_ci95"] == [0, 0]
    unseen = stats.binomtest(0, 10).proportion_ci().high
    assert f"up to {unseen:.0%} of episodes" in summary["warnings"][0]


def test_a_repeated_game_has_no_interval():
    summary = summary_of([[1, -1]] * 100, digests=np.zeros(100, np.uint64))
    assert summary["distinct_episodes"] == 2
    assert summary["players"][0]["mean_return_ci95"] is None
    assert "openings=" in summary["warnings"][0]


def test_a_clean_sweep_gets_the_exact_binomial_bound():
    low, high = Moments.of(np.ones(20)).interval((0, 1))
    assert (low, high) == pytest.approx(stats.binomtest(20, 20).proportion_ci())


def test_sketches_stay_small_and_close():
    generator = np.random.default_rng(1)
    values = generator.exponential(size=1_500_000) + 1000
    hashes = generator.integers(2**64, size=1_500_000, dtype=np.uint64)
    distribution, distinct = Distribution(), Distinct()
    for part in np.split(np.arange(len(values)), 4):
        distribution = distribution.including(values[part])
        distinct = distinct.including(hashes[part]).including(hashes[:1000])
    assert not distribution.exact and len(distribution.values) <= 2**16
    assert distribution.interquartile_mean() == pytest.approx(
        stats.trim_mean(values, 0.25), abs=1e-4
    )
    assert not distinct.exact and distinct.count == pytest.approx(len(hashes), rel=0.004)
