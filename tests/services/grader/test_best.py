"""`rank --best` and `compare --checkpoint best`, through the real services."""

import json

import pytest

from tests.cluster import Cluster, until
from tests.conftest import ROOT

CARTPOLES = ROOT / "examples/runs/ppo/CartPole-v1/seed0"


def test_one_side_races_by_default(cli, client):
    race = client.rank("cartpole", ["random", "scripted"])
    winner, dropped = race.players
    assert winner.policy == "scripted" and winner.finals.games == 100 and dropped.games == 8
    assert race.margin == pytest.approx(0.02 * (winner.mean_return - 22), rel=0.2)
    shown = " ".join(cli("jobs", race.id).stdout.split())
    assert race.conclusions[0] in shown and "as low as" in shown and "rematch" not in shown
    assert "margin" in race._repr_html_()
    for other in ({"episodes": 4}, {"precision": 400}, {"best": False, "max_games": 8}):
        assert "margin" not in client.rank("cartpole", ["random", "scripted"], **other)


def test_two_sides_race_when_asked(cli):
    race = json.loads(cli("rank", "tictactoe", "random", "scripted", "--best", "--json").stdout)
    assert race["margin"] == 25 and race["margin_reached"]
    assert race["players"][0]["policy"] == "scripted" and race["players"][0]["finals"]


@pytest.mark.parametrize("other", [["--precision", 10], ["--episodes", 10], ["--league", "x"]])
def test_best_is_refused_with_another_goal(cli, other):
    result = cli("rank", "connect4", "random", "mcts:2", "--best", *other)
    message = " ".join(result.output.split())
    assert result.exit_code == 2 and "cannot win" in message and other[0][2:] in message


def test_a_comparison_races_checkpoints_against_its_opponent(client):
    names = ["random", "scripted", "mcts:1"]
    policies = [
        {"policy": name, "algorithm": "a", "seed": 0, "step": step}
        for step, name in enumerate(names)
    ]
    options = {"env": "tictactoe", "opponents": ["random"], "normalize": "none", "episodes": 200}
    result = client.compare(policies, checkpoint="best", **options)
    assert [score.policy for score in result.scores] == ["scripted"]
    assert 200 < result.episodes_done == result.episodes < 4 * 200


@pytest.mark.parametrize(("episodes", "ran_out"), [(2, True), (200, False)])
def test_a_comparison_says_when_a_race_ran_out_of_episodes(client, episodes, ran_out):
    policies = [
        {"policy": name, "algorithm": "a", "seed": 0, "step": step}
        for step, name in enumerate(["random", "scripted"])
    ]
    result = client.compare(policies, env="cartpole", checkpoint="best", episodes=episodes)
    said = [text for text in result.warnings if "ran out" in text]
    assert [text.partition(":")[0] for text in said] == ["a in cartpole, seed 0"] * ran_out


def test_a_tied_league_says_what_would_settle_it(cli, client):
    client.rank("tictactoe", ["mcts:3", "mcts:4"], league="close", games=8)
    (sentence,) = client.league("close").conclusions
    assert "the two leaders" in sentence
    assert sentence in " ".join(cli("leagues", "close").stdout.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "policies"),
    [("CartPole-v1", [CARTPOLES, "random"]), ("tictactoe", ["random", "mcts:20", "mcts:30"])],
)
def test_a_killed_grader_changes_no_race(client, env, policies):
    with Cluster() as cluster:
        _, grader, _ = cluster.start("gateway", "grader", "env policy")
        own = cluster.connect()
        job = own.rank(env, policies, best=True, wait=False)
        until(lambda: own.get(job).get("games"))
        cluster.kill(grader)
        assert own.get(job).status == "running"
        cluster.restart(grader)
        crashed = own.wait(job)
        rows = list(own.episodes(crashed))
    calm = client.rank(env, policies, best=True, fresh=True)
    assert crashed.players == calm.players and rows == list(client.episodes(calm))
