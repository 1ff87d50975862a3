"""Ratings are those of an even round robin, whatever was played, also where the model is wrong."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import coverage, pools, round_robins
from scrimmage.services.grader.statistics import plackett_luce, round_robin
from scrimmage.services.grader.statistics.elo import ELO_PER_UNIT
from scrimmage.services.grader.statistics.plackett_luce import Choices, Lineups
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.services.grader.statistics.weights import pairing_weights


@pytest.mark.parametrize("seed", range(3))
def test_uneven_games_give_the_ratings_of_the_even_round_robin(seed):
    table, pairings = round_robins.load("ladder"), np.argwhere(np.triu(np.ones((8, 8)), 1))
    one, other = pairings.T
    chances = table[one, other][:, :, None] * table[other, one][:, None, ::-1]
    pairs = 10 ** np.random.default_rng(seed).uniform(8, 12, len(one))
    counts = np.rint(chances * pairs[:, None, None]).astype(np.int64)
    tally = Tally(pairings, counts, np.zeros((len(one), 2), np.uint64))
    ratings = round_robin.rate(tally, np.zeros(len(one), bool), np.zeros(8, int))
    assert ratings.strength * ELO_PER_UNIT == pytest.approx(pools.true_elos(table), abs=0.1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0.3, 1))
def test_played_pairings_stand_for_all_the_pairings_of_each_player(seed, share):
    generator = np.random.default_rng(seed)
    strength = generator.normal(size=60)
    near = np.exp(-np.abs(strength[:, None] - strength) / 4)
    played = np.argwhere(np.triu(generator.random((60, 60)) < share * near, 1))
    weights = pairing_weights(played, ~np.eye(60, dtype=bool), strength)
    assert weights.min() >= 1
    assert np.bincount(played.ravel(), np.repeat(weights, 2)) == pytest.approx(59, rel=0.05)


def test_plackett_luce_agrees_with_choix():
    """choix 0.4's fit. Player 4 fills the short orders, as a loser who takes no chance away."""
    orders = np.array(
        [
            [*map(int, f"{order:4<4}")]
            for order in ["012", "023", "103", "213", "302", "0123", "1320"]
        ]
    )
    choices = Choices(orders, np.tile(np.arange(4), (7, 1)), np.ones(7))
    choices.left &= choices.players != 4
    strength = choices.fit(np.array([0, 0, 0, 0, 1]))[0]
    assert strength[:4] == pytest.approx([0.357805, 0.857201, -0.290924, -0.924082], abs=1e-5)


def lineups_of(*games):
    """Three players' games, each as its places and how often it was played."""
    places = np.repeat([places for places, _ in games], [count for _, count in games], axis=0)
    players, hashes = np.tile(np.arange(3), (len(places), 1)), np.arange(len(places), dtype="u8")
    return Lineups(players, places[:, None].astype(np.int8), hashes)


def test_where_the_winner_takes_all_strengths_are_the_shares_of_wins():
    games = lineups_of(([0, 1, 1], 60), ([1, 0, 1], 30), ([1, 1, 0], 10))
    odds = np.exp(plackett_luce.rate(games, False, np.zeros(3, int)).strength)
    assert odds / odds.sum() == pytest.approx([0.6, 0.3, 0.1])


def test_a_shared_place_is_a_shared_win():
    games = lineups_of(([0, 0, 2], 60), ([0, 1, 1], 10), ([0, 0, 0], 30))
    ratings = plackett_luce.rate(games, False, np.zeros(3, int))
    odds = np.exp(ratings.strength)
    assert odds / odds.sum() == pytest.approx([0.5, 0.4, 0.1])
    assert ratings.records.tolist() == [[0, 90, 10], [10, 90, 0], [70, 30, 0]]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.permutations(range(5)), st.tuples(*[st.integers(0, 2)] * 3))))
def test_any_line_ups_give_finite_ratings(games):
    lineups = Lineups()
    for players, returns in games:
        places = (np.array(returns) > np.array(returns)[:, None]).sum(axis=1)
        lineups += Lineups(
            np.array([players[:3]]), places[None, None].astype(np.int8), np.zeros(1, "u8")
        )
    ratings = plackett_luce.rate(lineups, False, np.zeros(5, int))
    assert np.abs(ratings.strength).max() < 20 and np.isfinite(ratings.half_width).all()


def case(kind, pool, **options):
    return partial(kind, coverage.POOLS.get(pool, pool), **options)


@pytest.mark.parametrize(
    "trial",
    [
        case(coverage.two_sides, "48 self-play snapshots"),
        *(
            pytest.param(trial, marks=pytest.mark.slow)
            for trial in (
                case(coverage.two_sides, "8 shipped snapshots"),
                case(coverage.two_sides, "300, cycles"),
                case(coverage.two_sides, "40, pairs that one player always wins"),
                case(coverage.two_sides, "48 self-play snapshots", rate=coverage.grow_league),
                case(coverage.kept_sides, "40, clusters of styles"),
                case(coverage.three_sides, 20),
            )
        ),
    ],
)
def test_intervals_cover_where_the_model_is_wrong(trial):
    assert 0.92 <= coverage.covered(coverage.measure(trial, 500)) <= 0.98


@pytest.mark.parametrize("pool", ["3 in a cycle", "9 in three clusters", "2 with many draws"])
def test_equals_rarely_have_a_sole_winner_where_the_model_is_wrong(pool):
    assert coverage.sole_winners(partial(coverage.rank_table, coverage.EQUALS[pool]), 20) <= 0.05


@pytest.mark.slow
def test_real_snapshots_get_the_ratings_of_their_round_robin(client):
    """The first snapshot upsets the third far more often than any ratings predict."""
    files = [round_robins.LADDER / f"snapshot_{1_310_720 * i}_steps.zip" for i in range(3)]
    ranking = client.rank("connect4", files)
    truth = pools.true_elos(round_robins.load("ladder")[:3, :3])
    assert ranking.precision_reached and all(coverage.judged(ranking, truth).held)
    assert (str(files[0]), str(files[2])) in {(m.player, m.opponent) for m in ranking.misfits}
