import json

import numpy as np
import pytest

from benchmarks import error_rates, mean_intervals
from benchmarks.simulated import elo_simulator, make_plan, play, return_simulator
from scrimmage.services.grader.judges.duel import EloDuelJudge, ReturnDuelJudge
from scrimmage.services.grader.judges.verdicts import Question
from scrimmage.shared.contracts.jobs.plans import Player
from scrimmage.shared.contracts.results.ratings import Verdict


def duel(simulator, plan=None, elo0=0, elo1=10, max_games=100_000):
    plan = plan or make_plan(2)
    summary = play(EloDuelJudge(plan, elo0, elo1, max_games, 0.05, 0.05), plan, simulator)
    return json.loads(json.dumps(summary, allow_nan=False))


def always(result):
    return lambda players, *_: (np.tile([result, -result], (len(players), 1)), None)


def test_error_rates_in_elo():
    assert 0.01 <= error_rates.elo_duels(0, 0, 60, 150) <= 0.08
    assert 0.92 <= error_rates.elo_duels(60, 0, 60, 150) <= 0.99


def test_error_rates_in_return():
    assert error_rates.return_duels(-3, 3, 100) <= 0.05
    assert error_rates.return_duels(0, 3, 100) >= 0.95
    assert error_rates.return_duels(0, None, 100) <= 0.08
    assert error_rates.return_duels(10, None, 20) == 1


@pytest.mark.parametrize(
    ("result", "elo0", "elo1", "verdict"),
    [
        (1, 0, 10, "accepted"),
        (-1, 0, 10, "rejected"),
        (0, 0, 10, "rejected"),
        (0, -10, 0, "accepted"),
    ],
)
def test_unanimous_games_stop_with_finite_numbers(result, elo0, elo1, verdict):
    summary = duel(always(result), elo0=elo0, elo1=elo1)
    assert summary["verdict"] == verdict and summary["games"] < 250
    assert np.sign(summary["elo"]) == result
    assert 2.944 <= abs(summary["llr"]) < 2.98, "it stops at the first pair that decides"


def test_a_spent_budget_is_inconclusive():
    summary = duel(elo_simulator([5, 0], 0), max_games=100)
    assert (summary["verdict"], summary["games"]) == ("inconclusive", 100)


def test_a_deterministic_duel_takes_one_pair():
    summary = duel(always(1), make_plan(2, chance=False))
    assert (summary["verdict"], summary["games"]) == ("accepted", 2)
    assert summary["deterministic"] and summary["elo_ci95"] is None


def test_an_identical_policy_needs_no_games():
    twins = {"players": (Player(name="new", policies=(0,)), Player(name="old", policies=(0,)))}
    plan = make_plan(2).model_copy(update=twins)
    assert duel(None, plan, -10, 0)["verdict"] == "accepted"
    assert duel(None, plan, 0, 10)["verdict"] == "rejected"
    plan = make_plan(2, sides=1).model_copy(update=twins)
    assert play(ReturnDuelJudge(plan, 5, 1000, 0.05, 0.05), plan, None)["verdict"] == "accepted"


@pytest.mark.parametrize(
    "case",
    [
        "500 but 50 in 3%, against 500",
        "500 but 50 in 1.1%, against 500",
        "Success of 97% against 99%",
    ],
)
def test_a_rare_failure_is_not_hidden_by_a_run_of_perfect_returns(case):
    """Each costs the margin or more. A true rate of 5% gives over 7 of 60 once in a hundred."""
    duels = mean_intervals.duels(*mean_intervals.DUELS[case], trials=60)
    assert sum(each["verdict"] == "accepted" for each in duels) <= 7


@pytest.mark.parametrize(
    ("result", "elo0", "elo1", "sentence"),
    [
        (1, 0, 10, "p0 is better than p1, but its lead may be less than 10 Elo."),
        (1, -25, 0, "p0 is not worse than p1 by 25 Elo or more, but this test does not ask"),
        (-1, 0, 10, "p0 is not better than p1 by 10 Elo or more, but this does not show that it"),
        (-1, -25, 0, "p0 is worse than p1, but the test does not show by how much: `not_worse=25`"),
    ],
)
def test_the_conclusion_says_what_was_shown(result, elo0, elo1, sentence):
    verdict = Verdict.ACCEPTED if result > 0 else Verdict.REJECTED
    for interval in ([-30, 30], [None, None], None):
        conclusion = Question("p0", "p1", elo0, elo1, "Elo").tested(verdict, interval)
        assert conclusion.startswith(sentence)


@pytest.mark.parametrize(
    ("lead", "elo0", "elo1", "sentence"),
    [
        (300, 0, 10, "p0 is better than p1."),
        (300, -25, 0, "p0 is not worse than p1 by 25 Elo or more."),
        (-300, 0, 10, "p0 is not better than p1 by 10 Elo or more."),
        (-300, -25, 0, "p0 is worse than p1."),
    ],
)
def test_the_conclusion_raises_no_doubt_that_the_interval_settles(lead, elo0, elo1, sentence):
    assert duel(elo_simulator([lead, 0], 0), elo0=elo0, elo1=elo1)["conclusion"] == sentence


def test_a_clear_lead_in_return_is_concluded_without_a_doubt():
    plan = make_plan(2, sides=1, random_means={"return": -100})
    judge = ReturnDuelJudge(plan, None, 10_000, 0.05, 0.05)
    summary = play(judge, plan, return_simulator([100, 0], 0))
    assert summary["conclusion"] == "p0 is better than p1."


@pytest.mark.parametrize("sides", [1, 2])
def test_an_inconclusive_duel_knows_about_how_many_games_it_lacks(sides):
    plan = make_plan(2, sides=sides, random_means={"return": -100})

    def played(seed, games):
        if sides == 2:
            return duel(elo_simulator([30, 0], seed), plan, 0, 30, games)
        judge = ReturnDuelJudge(plan, 2, games, 0.05, 0.05)
        return play(judge, plan, return_simulator([0, 0], seed))

    stopped = {seed: played(seed, 200) for seed in range(15)}
    stopped = {seed: each for seed, each in stopped.items() if each["verdict"] == "inconclusive"}
    said = np.mean([each["more_games"] for each in stopped.values()])
    took = np.mean([played(seed, 10**6)["games"] - 200 for seed in stopped])
    assert 0.5 < said / took < 2
    for each in stopped.values():
        assert f"about {each['more_games']:,} more would settle it" in each["conclusion"]
