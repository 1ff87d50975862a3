"""The one rule for rounding."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.shared.reports.figures import bracketed, estimate, figure

CASES = [
    (0.6, [-4.5, 5.7], "0.60"),
    (0.6, [-500, 500], "0.60"),
    (0.04, [-30, 30], "0.040"),
    (2.5, [-90, 90], "2.5"),
    (3, [-90, 90], "3"),
    (486.53, [470, 500], "487"),
    (486.53, [486.1, 486.9], "486.53"),
    (3.21e-8, [3.0e-8, 3.4e-8], "0.0000000321"),
]


@pytest.mark.parametrize(("mean", "interval", "text"), CASES)
def test_a_wide_interval_does_not_round_a_mean_away(mean, interval, text):
    assert figure(mean, interval) == text
    assert str(bracketed(mean, interval)).startswith(f"{text} [")


@given(st.floats(0.01, 1e6), st.floats(1e-3, 1e6))
def test_a_shown_mean_is_within_five_percent_and_a_twentieth_of_the_width(mean, width):
    shown = float(figure(mean, (mean - width / 2, mean + width / 2)))
    assert abs(shown - mean) <= 0.0501 * min(mean, width)


@pytest.mark.parametrize(
    ("interval", "words"),
    [([-0.2, 41.6], "0 to 42"), ([3.2, None], "above 3"), ([None, 30], "below 30"), (None, "none")],
)
def test_an_interval_of_elo_is_in_whole_points_and_may_be_open(interval, words):
    cell = estimate(20.4, interval, in_elo=True)
    assert (cell.text, cell.interval, cell.value) == ("20", words, 20.4)
