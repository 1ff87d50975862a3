"""Games that leave nothing to chance count once, whoever plays them, and no others do."""

import numpy as np
import pytest

from benchmarks.simulated import make_plan, play
from scrimmage.services.grader.judges.duel import EloDuelJudge
from scrimmage.services.grader.judges.league import History
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.services.grader.statistics.plackett_luce import Lineups
from scrimmage.shared.contracts import wire


def simulator(slips, seed=0):
    """The first side wins the same game, unless a player slips and loses another game.

    `slips` `[players]` is the chance of that in each game.
    """
    generator = np.random.default_rng(seed)

    def simulate(players, sides, _):
        slipped = generator.random(players.shape) < np.asarray(slips)[players]
        returns = (sides == 0) - 2.0 * slipped
        return returns, ((players + 1000 * slipped) * 7919 ** sides.astype(int)).sum(1, np.uint64)

    return simulate


def rank(slips, sides=2, **options):
    plan = make_plan(len(slips), sides)
    return play(RankingJudge(plan, **options), plan, simulator(slips))


def duel(slips, seed=0, elo0=-20, elo1=0):
    plan = make_plan(2)
    return play(EloDuelJudge(plan, elo0, elo1, 10_000, 0.05, 0.05), plan, simulator(slips, seed))


@pytest.mark.parametrize(("players", "sides", "games"), [(2, 2, 2), (4, 2, 12), (4, 3, 24)])
def test_bots_that_never_vary_count_once(players, sides, games):
    ranking = rank([0] * players, sides)
    assert ranking["games"] == games and all(ranking["pairings"]["deterministic"])
    assert all(player["tied_for_best"] for player in ranking["players"])


@pytest.mark.parametrize("slip", [0.05, 0.5])
def test_a_player_with_chance_keeps_its_games_beside_those_without(slip):
    ranking = rank([0, 0, 0, 0, slip], episodes=400)
    pairings = ranking["pairings"]
    slipper = [player["policy"] for player in ranking["players"]].index("p4")
    met = [slipper in both for both in zip(pairings["player"], pairings["opponent"], strict=True)]
    assert pairings["deterministic"] == [not each for each in met]
    record = ranking["players"][slipper]
    assert record["wins"] / record["games"] == pytest.approx((1 - slip) / 2, abs=0.04)


def test_line_ups_with_chance_all_count():
    ranking = rank([0, 0, 0, 0.1], 3, episodes=900)
    assert ranking["games"] > 1000 and not any(ranking["pairings"]["deterministic"])


def test_a_league_keeps_the_hashes_of_its_line_ups_and_opens_without_them():
    hashes = np.array([7, 7], np.uint64)
    packed = History(
        Lineups(np.array([[0, 1, 2]] * 2), np.zeros((2, 3, 3), np.int8), hashes)
    ).pack()
    assert History.unpack(packed).tally.hashes.tolist() == [7, 7]
    fields = wire.unpack(packed)
    del fields["lineup_hashes"]
    assert len(set(History.unpack(wire.pack(fields)).tally.hashes)) == 2


def test_a_duel_of_bots_that_never_vary_counts_two_games():
    summary = duel([0, 0])
    assert (summary["verdict"], summary["deterministic"]) == ("accepted", True)
    assert (summary["games"], summary["wins"], summary["losses"]) == (2, 1, 1)
    assert summary["elo_ci95"] is None


def test_a_rare_blunder_does_not_pass_a_duel_as_a_repeat():
    """Slipping in 6% of games costs 3 points in 100, which is 21 Elo."""
    verdicts = [duel([0.06, 0], seed)["verdict"] for seed in range(100)]
    assert verdicts.count("accepted") <= 8


@pytest.mark.parametrize("uses_seed", [False, True])
def test_a_run_of_bots_that_never_vary_has_an_interval_only_if_the_game_has_chance(uses_seed):
    plan = make_plan(2)
    plan = plan.model_copy(update={"spec": plan.spec.model_copy(update={"uses_seed": uses_seed})})
    summary = play(RunJudge(plan, 100), plan, simulator([0, 0]))
    assert summary["distinct_episodes"] == 2
    assert (summary["players"][0]["mean_return_ci95"] is not None) == uses_seed


@pytest.mark.parametrize("options", [{"max_games": 1500}, {"league": "hashing"}])
def test_four_plug_in_bots_without_chance_count_twelve_games(client, options):
    bots = [f"bot:hashing(salt={salt})" for salt in range(4)]
    ranking = client.rank("connect4", bots, **options)
    assert ranking.games == 12 and ranking.pairings.deterministic == [True] * 6
