"""Published figures: fastchess's own tests, PufferLib's `update_elos`, and Agresti's table."""

import numpy as np
import pytest

from scrimmage.services.grader.statistics import bradley_terry, elo, sequential
from scrimmage.services.grader.statistics.round_robin import rate
from scrimmage.services.grader.statistics.tally import Tally

# Agresti, Categorical Data Analysis, 10.6. Rows play at home; a cell is home wins and away wins.
BASEBALL = """
    00 43 42 43 61 42 60
    33 00 42 43 60 61 43
    25 43 00 24 43 42 60
    33 51 25 00 43 42 61
    51 25 33 42 00 52 60
    25 33 34 43 42 00 24
    25 15 16 24 16 34 00
"""


@pytest.mark.parametrize(
    ("counts", "difference", "half"),
    [
        ([96, 111, 136], 40.70, 30.43),
        ([34, 54, 63, 64, 75], 55.58, 27.65),
        ([332, 433, 498, 333, 334], -8.64, 10.33),
    ],
)
def test_elo_and_its_error(counts, difference, half):
    estimate, low, high = elo.estimate(counts)
    assert (estimate, (high - low) / 2) == pytest.approx((difference, half), abs=0.01)


@pytest.mark.parametrize(
    ("counts", "elo0", "elo1", "llr"),
    [
        ([21184, 40708, 21404], 0.5, 2.5, -1.57),
        ([57030, 106593, 57433], 0, 2, -2.59),
        ([223, 9863, 21279, 10037, 246], 0.5, 2.5, -3.07),
    ],
)
def test_sequential_test(counts, elo0, elo1, llr):
    assert sequential.elo_llr(counts, elo0, elo1) == pytest.approx(llr, abs=0.006)
    assert sequential.bounds(0.05, 0.05) == pytest.approx((-2.944, 2.944), abs=0.001)


def test_online_elo():
    assert elo.online(1000, [(1000, 1)], 24) == 1012
    assert elo.online(1000, [(1000, 0)], 24) == 988
    assert elo.online(1200, [(1000, 1)], 24) == pytest.approx(1205.766, abs=0.001)
    assert elo.online(1200, [(1000, 0)], 24) == pytest.approx(1181.766, abs=0.001)
    games = [(1000, 1)] * 64 + [(1000, 0)] * 64
    assert round(elo.online(1000, games, 24)) == 709
    assert round(elo.online(1000, games[::-1], 24)) == 1291


def test_bradley_terry_with_a_home_effect():
    cells = np.array([[int(digit) for digit in cell] for cell in BASEBALL.split()], float)
    home, away = np.divmod(np.arange(49), 7)
    games = bradley_terry.Games(home, away, cells.sum(axis=1), cells[:, 0])
    parameters, information = bradley_terry.fit(games, np.zeros(7, int))
    contrasts = np.delete(np.eye(8), 6, axis=0)
    contrasts[:6, 6] = -1
    errors = np.sqrt(np.diag(contrasts @ np.linalg.inv(information) @ contrasts.T))
    strengths = [1.6196, 1.4754, 1.3271, 1.2813, 1.1438, 0.7047, 0.3023]
    assert contrasts @ parameters == pytest.approx(strengths, abs=1e-4)
    assert errors == pytest.approx(
        [0.3474, 0.3446, 0.3403, 0.3404, 0.3378, 0.335, 0.1309], abs=1e-4
    )
    assert pytest.approx(173.718, abs=0.001) == elo.ELO_PER_UNIT


@pytest.mark.parametrize(
    ("first_side", "worth"),
    [([121 / 420, 8 / 63, 737 / 1260], 106.3), ([0.4416, 0.0026, 0.5558], 39.9)],
    ids=["tic-tac-toe", "Connect Four"],
)
def test_the_worth_of_moving_first_under_random_play(first_side, worth):
    counts = np.rint(np.outer(first_side, first_side[::-1]) * 1e8).astype(np.int64)
    tally = Tally(np.array([[0, 1]]), counts[None], np.array([[0, 1]], np.uint64))
    ratings = rate(tally, np.array([False]), np.zeros(2, int))
    assert ratings.side_effect * elo.ELO_PER_UNIT == pytest.approx(worth, abs=0.06)
    assert ratings.strength == pytest.approx([0, 0], abs=1e-6)


def test_games_for_ten_elo():
    assert elo.games_for(10) == pytest.approx(4640, abs=5)
