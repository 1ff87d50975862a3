import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.policies.names import ParsedName, PolicyKind, parse_name

RESERVED_IN_RELEASE = re.compile(r"random|scripted|(mcts|bot|league|population):.*", re.S)
PIECES = ["random", "scripted", "mcts", "bot", "league", "population", "caller", ":", "7", "\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join))
def test_the_names_that_the_release_reserved_are_reserved(name):
    assert parse_name(name).reserved == bool(RESERVED_IN_RELEASE.fullmatch(name))


@pytest.mark.parametrize(
    ("name", "parsed"),
    [
        ("mcts:100", ParsedName(PolicyKind.SEARCH, simulations=100)),
        ("mcts:010", ParsedName(PolicyKind.SEARCH, simulations=0)),
        ("league:main", ParsedName(None, league="main")),
        ("population:a1:ff", ParsedName(PolicyKind.POPULATION, job="a1")),
        ("caller", ParsedName(PolicyKind.NETWORK)),
    ],
)
def test_a_name_gives_its_kind_and_argument(name, parsed):
    assert parse_name(name) == parsed


@pytest.mark.parametrize(
    ("stored", "kind"),
    [
        ({"id": "caller"}, PolicyKind.CALLER),
        ({"id": "scripted"}, PolicyKind.BUILTIN_BOT),
        ({"id": "bot:perfect"}, PolicyKind.PLUGIN_BOT),
        ({"id": "mcts:5"}, PolicyKind.SEARCH),
        ({"id": "ab12", "network": True}, PolicyKind.NETWORK),
        ({"id": "population:a1:ff", "network": True, "episodes_each": 2}, PolicyKind.POPULATION),
    ],
)
def test_a_policy_stored_without_a_kind_gets_one(stored, kind):
    assert wire.read(Policy, stored).kind is kind
