"""The command line, exported tables and the web page show a mean to the same digits."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.cli.output import figure
from scrimmage.shared.comparisons.tables import Figure
from tests.conftest import ROOT, required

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
    assert str(Figure(mean, interval)).startswith(f"{text} [")


@given(st.floats(0.01, 1e6), st.floats(1e-3, 1e6))
def test_a_shown_mean_is_within_five_percent_and_a_twentieth_of_the_width(mean, width):
    shown = float(figure(mean, (mean - width / 2, mean + width / 2)).replace(",", ""))
    assert abs(shown - mean) <= 0.0501 * min(mean, width)


def test_the_page_shows_the_same_digits():
    node = required(shutil.which("node"), "Install Node.")
    script = (ROOT / "services/gateway/web/core/format.js").read_text()
    script += f"console.log(JSON.stringify({json.dumps(CASES)}.map(([m, i]) => figure(m, i))))"
    shown = subprocess.check_output([node, "--input-type=module"], input=script, text=True)
    assert json.loads(shown) == [text for *_, text in CASES]
