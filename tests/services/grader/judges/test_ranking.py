import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import error_rates, pools
from benchmarks.simulated import elo_simulator, episodes_of, make_plan, play, return_simulator
from scrimmage.services.grader.judges.pairs import tally_of
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.return_ranking import ReturnRankingJudge
from scrimmage.services.grader.judges.standings import Standings
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.policies.names import PolicyKind


def table_simulator(beats, same_games=False):
    """Player i's return against j is `beats[i][j]`, always."""

    def simulator(players, sides, _):
        result = np.asarray(beats, float)[players[:, 0], players[:, 1]]
        digests = sides[:, 0].astype(np.uint64) if same_games else None
        return np.stack([result, -result], axis=1), digests

    return simulator


def ranked(simulator, plan, **options):
    summary = play(RankingJudge(plan, **options), plan, simulator)
    return json.loads(json.dumps(summary, allow_nan=False))


def by_name(ranking):
    return {player["policy"]: player for player in ranking["players"]}


def tally_for(pairings, games, elos, seed=0):
    plan = make_plan(len(elos))
    counts = np.full(len(pairings), games)
    round_ = Round(np.array(pairings, np.int32), counts, np.cumsum(counts) - counts)
    return plan, tally_of(episodes_of(plan, round_, elo_simulator(elos, seed)))


@pytest.mark.slow
@pytest.mark.parametrize(("pool", "trials"), [("200, spread 200", 6), ("30, spread 200", 30)])
def test_intervals_cover(pool, trials):
    assert 0.93 <= error_rates.coverage(error_rates.POOLS[pool], trials) <= 0.97


@pytest.mark.slow
def test_luck_makes_no_sole_winner_but_a_lead_does():
    assert error_rates.sole_winners(np.zeros(200), 3) == [None] * 3
    assert error_rates.sole_winners(np.eye(200)[7] * 100, 3) == ["p7"] * 3
    assert error_rates.sole_winners([0, 0], 60).count(None) >= 57


def test_a_large_pool_gets_its_precision_without_a_round_robin():
    ranking = error_rates.rank(np.linspace(0, 600, 300), seed=0)
    assert ranking["precision_reached"] and not ranking["warnings"] and not ranking["cycles"]
    assert max(np.diff(player["elo_ci95"])[0] for player in ranking["players"]) <= 50.02
    assert len(ranking["pairings"]["wins"]) < 44_850 and not ranking["misfits"]
    assert ranking["players"][0]["finals"] and not ranking["players"][-1]["tied_for_best"]
    assert ranking["first_side_elo_ci95"][0] < 40 < ranking["first_side_elo_ci95"][1]


@pytest.mark.parametrize("budget", [40, 41, 300, 2000])
def test_the_budget_holds_and_is_named(budget):
    ranking = error_rates.rank(np.zeros(20), seed=0, max_games=budget)
    assert 0.85 * budget <= ranking["games"] <= budget
    assert {player["group"] for player in ranking["players"]} == {0}
    assert not ranking["precision_reached"] and "max_games=" in ranking["warnings"][-1]


def test_rock_paper_scissors():
    ranking = ranked(table_simulator([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]), make_plan(3))
    assert ranking["cycles"] == [["p0", "p2", "p1"]]
    assert [entry["weight"] for entry in ranking["nash"]] == pytest.approx([1 / 3] * 3, abs=1e-3)
    assert [(p["elo"], p["tied_for_best"]) for p in ranking["players"]] == [(1000, True)] * 3
    found = {(m["player"], m["opponent"], m["score"], m["expected"]) for m in ranking["misfits"]}
    assert found == {("p0", "p2", 1, 0.5), ("p2", "p1", 1, 0.5), ("p1", "p0", 1, 0.5)}
    assert all(misfit["cycle"] for misfit in ranking["misfits"])
    assert "does not describe this pool" in ranking["warnings"][0]


def test_the_worst_misfit_is_the_pairing_that_breaks_the_model():
    lead = pools.transitive(np.random.default_rng(0), 6, spread=50)
    lead[4, 2], lead[2, 4] = lead[4, 2] + 300, lead[2, 4] - 300
    worst = ranked(pools.table_simulator(pools.table_of(lead), 0), make_plan(6))["misfits"][0]
    assert (worst["player"], worst["opponent"]) == ("p4", "p2")
    assert worst["score"] == pytest.approx(1 / (1 + 10 ** (-lead[4, 2] / 400)), abs=0.06)


def test_a_large_pool_is_warned_of_misfits_that_no_single_pairing_shows():
    table = pools.cycles(np.random.default_rng(0), 150)
    ranking = ranked(pools.table_simulator(table, 0), make_plan(150), precision=60)
    assert "does not describe this pool" in ranking["warnings"][0]


@pytest.mark.parametrize("sides", [1, 2])
def test_the_best_checkpoint_is_named_below_a_bot(sides):
    plan = make_plan(4, sides=sides)
    networks = [p.model_copy(update={"kind": PolicyKind.NETWORK}) for p in plan.policies[1:]]
    plan = plan.model_copy(update={"policies": (plan.policies[0], *networks)})
    kind, simulator = (
        (RankingJudge, elo_simulator) if sides == 2 else (ReturnRankingJudge, return_simulator)
    )
    players = play(kind(plan), plan, simulator([600, 0, 300, 100], 0))["players"]
    assert [p["policy"] for p in players if p["tied_for_best"]] == ["p0"]
    assert [p["policy"] for p in players if p["tied_for_best_checkpoint"]] == ["p2"]


@pytest.mark.parametrize(("sides", "kept"), [(3, None), (2, [0, 0, 0, 1]), (3, [0, 0, 1, 2])])
def test_equals_rarely_have_a_sole_winner_whatever_the_sides(sides, kept):
    generator, sole = np.random.default_rng(0), 0
    for seed in range(20):
        plan = make_plan(4, sides=sides, kept=kept, seed=seed)
        ranking = ranked(lambda p, *_: (generator.normal(size=p.shape), None), plan, precision=60)
        sole += sum(p["tied_for_best"] for p in ranking["players"] if p["side"] in (None, "0")) == 1
    assert sole <= 1


@pytest.mark.parametrize("seat", range(4))
def test_a_player_that_always_wins_is_on_top_with_a_bound(seat):
    ranking = error_rates.rank(np.insert([0.0, 50, 100], seat, 1e5), seed=seat)
    best, *others = ranking["players"]
    assert (best["policy"], best["losses"], best["tied_for_best"]) == (f"p{seat}", 0, True)
    assert best["elo_ci95"][0] < best["elo"] and best["elo_ci95"][1] is None
    assert best["games"] < 2000 and not ranking["precision_reached"]
    assert all(np.diff(p["elo_ci95"])[0] <= 50.02 and not p["tied_for_best"] for p in others)


def test_a_strict_order_is_found():
    elos = np.random.default_rng(0).permutation(20) * 1e4
    ranking = error_rates.rank(elos, seed=0)
    players = ranking["players"]
    assert not ranking["precision_reached"] and "only placeholders" in ranking["warnings"][0]
    assert [player["policy"] for player in players] == [f"p{i}" for i in np.argsort(-elos)]
    assert [player["tied_for_best"] for player in players] == [True] + [False] * 19


@pytest.mark.parametrize("known", [True, False], ids=["declared", "discovered"])
def test_deterministic_pairings_count_once(known):
    plan = make_plan(3, chance=False)
    plan = plan.model_copy(update={"spec": plan.spec.model_copy(update={"uses_seed": not known})})
    ranking = ranked(table_simulator([[0, 1, 1], [-1, 0, 0], [-1, 0, 0]], same_games=True), plan)
    assert ranking["games"] == 6 and ranking["pairings"]["deterministic"] == [True] * 3
    assert [player["tied_for_best"] for player in ranking["players"]] == [True, False, False]
    assert np.diff(ranking["players"][1]["elo_ci95"])[0] > 300
    assert "openings=" in ranking["warnings"][0]


def test_a_large_deterministic_pool_is_not_played_out():
    luck = np.sign(np.random.default_rng(0).normal(size=(100, 100)))
    ranking = ranked(table_simulator(luck, same_games=True), make_plan(100, chance=False))
    assert ranking["games"] == 2 * len(ranking["pairings"]["wins"]) < 4950
    assert ranking["cycles"] and not ranking["precision_reached"]


def test_the_anchor_only_shifts_the_scale():
    plan, tally = tally_for([[0, 1], [1, 2], [0, 2]], 400, [0, 300, 400])
    free, anchored = (by_name(Standings(plan, tally, a).leaderboard()) for a in (None, 0))
    assert np.mean([player["elo"] for player in free.values()]) == pytest.approx(1000, abs=0.01)
    assert anchored["p0"]["elo"] == 1000
    for name, player in free.items():
        shifted = np.add(player["elo_ci95"], 1000 - free["p0"]["elo"])
        assert anchored[name]["elo_ci95"] == pytest.approx(shifted, abs=0.02)


def test_groups_that_never_met_are_marked():
    ranking = Standings(
        *tally_for([[0, 1], [2, 3], [3, 4]], 400, [0, 200, 0, 200, 400])
    ).leaderboard()
    places = [(p["policy"], p["group"], p["tied_for_best"]) for p in ranking["players"]]
    assert places == [("p4", 0, 1), ("p3", 0, 0), ("p2", 0, 0), ("p1", 1, 1), ("p0", 1, 0)]
    assert "not comparable" in ranking["warnings"][0]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4), min_size=1, max_size=30), st.randoms())
def test_any_games_in_any_order_give_the_same_finite_ranking(games, random):
    def document():
        tally = Tally()
        for low, gap, *outcomes in games:
            players = np.array([[low, low + gap + 1]])
            tally += Tally.of(players, np.array([outcomes]), np.zeros(1, np.uint64))
        return json.dumps(Standings(make_plan(6), tally).leaderboard(), allow_nan=False)

    before = document()
    random.shuffle(games)
    assert document() == before


@pytest.mark.parametrize("sides", [1, 2])
def test_a_new_judge_carries_on_from_the_episodes_alone(sides):
    plan = make_plan(14, sides=sides)
    kind, simulator = (
        (RankingJudge, elo_simulator) if sides == 2 else (ReturnRankingJudge, return_simulator)
    )
    judge, heir, games = kind(plan), kind(plan), simulator(np.arange(14), 0)
    while (round_ := judge.next_round()) is not None:
        assert np.array_equal(heir.next_round().pairings, round_.pairings)
        whole = episodes_of(plan, round_, games)
        judge.add(round_, whole)
        for part in np.array_split(np.arange(len(whole)), [2, 6]):
            columns = {k: v[part] for k, v in vars(whole).items() if isinstance(v, np.ndarray)}
            if len(part):
                heir.add(round_, dataclasses.replace(whole, **columns))
    assert heir.next_round() is None and heir.summary() == judge.summary()


def test_one_side_spends_its_budget_before_it_asks_for_more():
    plan = make_plan(12, sides=1, random_means={"return": -100.0})
    ranking = play(
        ReturnRankingJudge(plan, 0.1, 3000), plan, return_simulator(np.arange(12) * 9, 0)
    )
    assert 2700 <= ranking["games"] <= 3000 and "max_games=" in ranking["warnings"][0]
    assert ranking["players"][0]["finals"]


def test_one_side_is_ranked_by_return_on_common_seeds():
    """The seeds' luck hides a gap of 5, which only differences on the same seed reveal."""
    plan = make_plan(4, sides=1)
    ranking = play(
        ReturnRankingJudge(plan, 6), plan, return_simulator([0, 105, 100, 105], 0, noise=5)
    )
    tied = {player["policy"] for player in ranking["players"] if player["tied_for_best"]}
    assert tied == {"p1", "p3"} and ranking["precision_reached"]
    best, _, third, last = ranking["players"]
    assert third["mean_return_ci95"][1] > best["mean_return_ci95"][0]
    assert last["mean_return_ci95"][0] < 0 < last["mean_return_ci95"][1]
    assert best["finals"]["games"] > 0 and last["finals"] is None
