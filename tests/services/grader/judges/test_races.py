"""`rank --best`, on simulated players whose true strengths are known."""

import dataclasses
import json
import re

import numpy as np
import pytest

from benchmarks import racing
from benchmarks.simulated import elo_simulator, episodes_of, make_plan, play, return_simulator
from scrimmage.services.grader.judges.metrics import MetricTally, judged_plan
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.rating_race import RatingRaceJudge
from scrimmage.services.grader.judges.return_race import ReturnRaceJudge
from scrimmage.services.grader.judges.return_ranking import ReturnRankingJudge
from scrimmage.shared.contracts.environments.metrics import Objective
from scrimmage.shared.contracts.jobs.kinds import WINNER_STAGE, Round

RANDOM = {"return": 0.0}


def race_plan(players, sides, **fields):
    return make_plan(players, sides, roster=racing.RACE, **{"random_means": RANDOM} | fields)


def rounds_of(judge, plan, simulator):
    """Plays the job, and returns each round with its episodes."""
    played = []
    while (round_ := judge.next_round()) is not None:
        played.append((round_, episodes_of(plan, round_, simulator)))
        judge.add(*played[-1])
    return played


def test_the_hopeless_stop_early_and_only_the_winner_plays_fresh_seeds():
    plan = race_plan(30, 1)
    judge = ReturnRaceJudge(plan)
    means = np.concatenate([np.full(27, 30.0), [480, 500, 400]])
    *raced, (last, fresh) = rounds_of(judge, plan, return_simulator(means, 0))
    race = judge.summary()
    winner, *dropped = race.players
    assert winner.policy == "p28" and race.margin_reached
    assert race.margin == pytest.approx(10, rel=0.05)
    assert [player.games for player in dropped[2:]] == [8] * 27
    assert all(player.mean_return_ci95 and not player.finals for player in dropped)
    assert last.stage == WINNER_STAGE and set(fresh.players.ravel()) == {28}
    assert not set(fresh.seed) & {seed for _, episodes in raced for seed in episodes.seed}
    assert winner.mean_return == pytest.approx(fresh.returns.mean())


def test_the_winner_among_equals_is_not_flattered():
    plan = race_plan(40, 1, random_means={"return": -2000.0})
    races = [
        play(ReturnRaceJudge(plan, 800), plan, return_simulator(np.zeros(40), seed, 100, 0))
        for seed in range(12)
    ]
    # The best of 40 means of 18 episodes is about 50, and the mean of these has an error of 3.
    assert abs(np.mean([race.players[0].mean_return for race in races])) < 10
    assert all(race.games <= 800 and "max_games=" in race.warnings[-1] for race in races)
    assert not any(race.margin_reached for race in races)


def test_a_race_by_a_metric_reports_the_winners_fresh_episodes():
    plan = race_plan(3, 1, objective=Objective(name="return", lower_is_better=True))
    judge, metrics = ReturnRaceJudge(judged_plan(plan)), MetricTally(plan)
    simulator = return_simulator([-300, -500, -400], 0)
    while (round_ := judge.next_round()) is not None:
        episodes = episodes_of(plan, round_, simulator)
        judge.add(round_, metrics.add(round_, episodes))
    winner = metrics.describe(judge.summary()).players[0]
    assert winner.policy == "p1" and winner.metrics["return"].episodes == len(episodes)
    assert winner.mean_return == pytest.approx(episodes.returns.mean())


@pytest.mark.parametrize("episodes", [100, None])
def test_an_unseen_failure_makes_no_sole_winner(episodes):
    assert racing.rare_sole_winners(20, episodes) <= 0.05


@pytest.mark.parametrize(
    ("sides", "kept"), [(2, None), (3, None), (2, [0, 1] * 6), (3, [0, 1, 2] * 4)]
)
def test_any_number_of_sides_can_race(sides, kept):
    elos = np.arange(12) * 70.0
    plan = race_plan(12, sides, kept=kept)
    judge = RatingRaceJudge(plan)
    *_, (last, fresh) = rounds_of(judge, plan, racing.by_ratings(elos, 0))
    race = json.loads(json.dumps(judge.summary(), allow_nan=False))
    winners = [player["index"] for player in race["players"] if player["finals"]]
    firsts = {player["side"]: player["index"] for player in reversed(race["players"])}
    assert sorted(winners) == sorted(firsts.values()) == list(range(12 - len(firsts), 12))
    assert last.stage == WINNER_STAGE and np.isin(fresh.players, winners).any(axis=1).all()
    assert race["margin"] == 25 and race["margin_reached"] and "25 Elo" in race["conclusions"][0]
    assert race["games"] == judge.games and len(race["players"]) == 12


def test_a_rating_race_plays_far_fewer_games():
    elos = np.linspace(0, 900, 20)
    plan = race_plan(20, 2)
    race = play(RatingRaceJudge(plan), plan, elo_simulator(elos, 0))
    full = play(RankingJudge(make_plan(20)), make_plan(20), elo_simulator(elos, 0))
    assert race.games < full.games / 2 and race.players[0].policy == "p19"


@pytest.mark.parametrize("sides", [1, 2, 3])
def test_a_race_without_chance_ends_at_once(sides):
    def by_number(players, seats, _):
        return players.astype(float), seats[:, 0].astype(np.uint64)

    plan = race_plan(4, sides, chance=False)
    judge = (ReturnRaceJudge if sides == 1 else RatingRaceJudge)(plan)
    assert len(rounds_of(judge, plan, by_number)) == 1
    assert judge.summary().players[0].policy == "p3"


def test_exact_ties_keep_the_order_of_the_players():
    plan = race_plan(4, 1)
    race = play(ReturnRaceJudge(plan), plan, lambda players, *_: (500.0 * (players > 0), None))
    assert [player.policy for player in race.players] == ["p1", "p2", "p3", "p0"]


@pytest.mark.parametrize("sides", [1, 2, 3])
@pytest.mark.parametrize("budget", [42, 43, 300])
def test_a_race_keeps_to_any_budget(sides, budget):
    plan = race_plan(14, sides)
    judge = (ReturnRaceJudge if sides == 1 else RatingRaceJudge)(plan, max_games=budget)
    json.dumps(judge.summary(), allow_nan=False)
    race = play(judge, plan, racing.by_ratings(np.zeros(14), 0))
    json.dumps(race, allow_nan=False)
    assert judge.games <= budget and not race.margin_reached
    assert any("max_games=" in warning for warning in race.warnings)


@pytest.mark.parametrize("sides", [1, 2, 3])
def test_a_new_judge_carries_on_a_race_from_the_episodes_alone(sides):
    plan = race_plan(6, sides, random_means={"return": -50.0})
    kind = ReturnRaceJudge if sides == 1 else RatingRaceJudge
    judge, second = kind(plan), kind(plan)
    for round_, whole in rounds_of(judge, plan, racing.by_ratings(np.arange(6) * 60.0, 0)):
        for part in np.array_split(np.arange(len(whole)), [sides]):
            columns = {k: v[part] for k, v in vars(whole).items() if isinstance(v, np.ndarray)}
            second.add(round_, dataclasses.replace(whole, **columns))
    assert second.next_round() is None and second.summary() == judge.summary()


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_a_ranking_that_the_first_release_left_unfinished_ends_without_a_race(rounds):
    """Its plan has no floor, and its rounds are those that the release chose."""
    plan = make_plan(3, 1)
    simulator = return_simulator([100, 100.5, 0], 0)
    judge = ReturnRankingJudge(plan)
    stored = [
        ([0, 1, 2], 32, 0, "rating"),
        ([0, 1, 2], 32, 32, "rating"),
        ([1, 0], 64, 64, "final"),
    ]
    played = []
    for players, seeds, first, stage in stored[:rounds]:
        each = np.ones(len(players), np.int64)
        round_ = Round(np.array(players, np.int32)[:, None], seeds * each, first * each, stage)
        played.append(episodes_of(plan, round_, simulator))
        judge.add(round_, played[-1])
    played += [episodes for _, episodes in rounds_of(judge, plan, simulator)]
    ranking = judge.summary()
    assert ranking.precision_reached and "margin" not in ranking
    for player in ranking.players:
        counters = np.concatenate([e.counter[e.players[:, 0] == player["index"]] for e in played])
        returns = np.concatenate([e.returns[e.players == player["index"]] for e in played])
        assert counters.tolist() == list(range(len(counters)))
        assert player.mean_return == pytest.approx(returns[: player.games].mean())


def test_a_tie_with_a_rare_failure_asks_for_no_more_episodes_than_it_needs():
    """The risky player wins 2, but loses 400 in 1% of its episodes: a gap of 2, deviation 40."""

    def ranked(episodes):
        def simulator(players, _, counters):
            risky = np.where(counters[:, None] % 100, 300.0, -100.0)
            return np.where(players, risky, 298.0), None

        plan = make_plan(2, 1, random_means={"return": -100.0})
        return play(ReturnRankingJudge(plan, episodes=episodes), plan, simulator)

    more = int(re.match(r"About ([\d,]+) more", ranked(100).conclusions[0])[1].replace(",", ""))
    assert ranked(100 + more * 2 // 3).conclusions and not ranked(200 + more).conclusions


@pytest.mark.parametrize("sides", [1, 2])
def test_the_episodes_that_a_tie_asks_for_settle_it(sides):
    def ranked(episodes):
        """The first player is ahead in exactly 11 of each 20 seeds."""

        def simulator(players, _, counters):
            ahead = counters // sides * 7 % 20 < 11
            return 5.0 * (ahead[:, None] == (players == 0)), None

        plan = make_plan(2, sides, bounds=(0, 5))
        kind = ReturnRankingJudge if sides == 1 else RankingJudge
        return play(kind(plan, episodes=episodes), plan, simulator)

    (sentence,) = ranked(400).conclusions
    more = int(re.match(r"About ([\d,]+) more", sentence)[1].replace(",", ""))
    assert ranked(400 + more // 3).conclusions
    assert not ranked(400 + 2 * more).conclusions
