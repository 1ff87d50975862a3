import json

import numpy as np
import pytest

from benchmarks import error_rates
from benchmarks.simulated import elo_simulator, make_plan, play
from scrimmage.services.grader.judges.duel import EloDuelJudge, ReturnDuelJudge
from scrimmage.shared.contracts.plans import Player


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


def test_a_rare_failure_is_not_hidden_by_a_run_of_perfect_returns():
    """Failing 2% of episodes costs exactly the margin, so at most 5% of these may pass."""
    plan, generator = make_plan(2, sides=1), np.random.default_rng(0)
    plan = plan.model_copy(
        update={"spec": plan.spec.model_copy(update={"return_bounds": (0, 500)})}
    )

    def simulator(players, *_):
        return 500.0 * ((players == 1) | (generator.random(players.shape) > 0.02)), None

    judges = (ReturnDuelJudge(plan, 10, 100_000, 0.05, 0.05) for _ in range(200))
    assert sum(play(judge, plan, simulator)["verdict"] == "accepted" for judge in judges) <= 14
