import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import mean_intervals
from benchmarks.simulated import episodes_of, make_plan
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.distribution import Distribution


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


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e6, 1e6) | st.integers(-3, 3), min_size=2, max_size=60))
def test_grades_match_scipy(returns):
    summary = summary_of(returns, cuts=(1,))
    (player,) = summary["players"]
    low, high = player["mean_return_ci95"]
    assert player["mean_return"] == pytest.approx(np.mean(returns), abs=1e-6)
    assert player["return_floor"] <= low <= player["mean_return"] <= high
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
    unseen = stats.binomtest(0, 51).proportion_ci().high
    assert first["mean_return_ci95"] == pytest.approx([-unseen, unseen], rel=0.01)
    assert (first["wins"], first["draws"], first["losses"]) == (50, 2, 50)
    assert first["normalized_return"] == 0.5


def test_equal_returns_leave_room_for_a_failure_like_random_play():
    same = np.zeros(30, np.uint64)
    summary = summary_of([500] * 30, digests=same, random_means={"return": 50})
    (player,) = summary["players"]
    assert player["return_floor"] == 50
    low = 50 + 450 * stats.beta.ppf(0.025, 30, 0.5)
    assert player["mean_return_ci95"] == pytest.approx([low, 500], abs=1)


def test_a_missing_floor_is_named():
    assert "`bounds=LOW HIGH`" in summary_of([3, 4, 8])["warnings"][0]


def test_a_repeated_game_without_chance_has_no_interval():
    summary = summary_of([[1, -1]] * 100, digests=np.zeros(100, np.uint64), chance=False)
    assert summary["distinct_episodes"] == 2
    assert summary["players"][0]["mean_return_ci95"] is None
    assert "openings=" in summary["warnings"][0]


def test_a_run_stops_soon_after_its_precision():
    """A deviation of 10 takes (1.96 * 10 / 0.5)^2 = 1,537 episodes."""
    for run in mean_intervals.precise_runs(mean_intervals.normal(100, 10, 60), 0.5, trials=5):
        (player,) = run["players"]
        assert run["precision_reached"] and 0.9 < np.ptp(player["mean_return_ci95"]) <= 1
        assert 1350 < sum(player["return_histogram"]["counts"]) < 1950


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
