import pytest

from scrimmage.services.env.environments import games
from scrimmage.services.env.environments.check import check
from tests.services.env.environments.adapters.playing import choose

FOREIGN = [
    *("CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "Pendulum-v1", "Echo-v0"),
    *("pettingzoo:classic/tictactoe-v3", "pettingzoo:mpe/simple_tag-v4"),
    *("openspiel:kuhn_poker", "openspiel:tic_tac_toe", "openspiel:goofspiel"),
    *("outposts", "underdog", "countdown"),
]


def failures(report):
    return {finding.name: finding.detail for finding in report.checks if finding.status == "failed"}


@pytest.mark.parametrize("name", [*games.IDS, *FOREIGN])
def test_every_game_and_adapter_keeps_the_contract(catalog, name):
    report = check(catalog, choose(name), episodes=5, max_steps=12)
    assert failures(report) == {} and report.passed


@pytest.mark.parametrize("flaw", ["spaces", "masks", "reports", "seed", "slots"])
def test_each_check_can_fail(catalog, flaw):
    report = check(catalog, choose("careless", flaw=flaw))
    assert not report.passed and next(iter(failures(report))) == flaw
    assert "seed" in failures(report)[flaw]


def test_faulty_play_and_faulty_bots_fail_it(catalog):
    report = check(catalog, choose("three-steps", fault="nan", seed="all"))
    assert "NaN" in failures(report)["play"]
    assert "bot:broken" in failures(check(catalog, choose("nim")))["bots"]


def test_no_replay_is_asked_of_what_promises_none(catalog):
    report = check(catalog, choose("carefree"))
    assert report.passed and {f.name: f.status for f in report.checks}["seed"] == "skipped"
