"""Rankings, duels and leagues where sides differ, and where there are more than two."""

import json

import numpy as np
import pytest

from scrimmage import ScrimmageError
from scrimmage.checkpoints import write_mlp
from scrimmage.client import candidates

TAG = "pettingzoo:mpe/simple_tag-v4"
SMALL = {"env_args": {"num_adversaries": 1, "num_obstacles": 0, "max_cycles": 25}}
KUHN = "openspiel:kuhn_poker(players=3)"


def mover(path, inputs, towards):
    """It moves `towards` the other agent, whose offset is inputs 4 and 5, or away if negative."""
    weight = np.zeros((5, inputs))
    weight[1:, 4:6] = towards * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(write_mlp([(weight, np.zeros(5))]))
    return path


@pytest.fixture
def tag(tmp_path):
    pytest.importorskip("mpe2")
    return {
        "chases": mover(tmp_path / "predators/chases.safetensors", 8, 50),
        "avoids": mover(tmp_path / "predators/avoids.safetensors", 8, -50),
        "meets": mover(tmp_path / "prey/meets.safetensors", 6, 50),
    }


@pytest.fixture
def bettor(tmp_path):
    def write(name, bets):
        (tmp_path / name).write_bytes(write_mlp([(np.zeros((2, 17)), [0, bets])]))
        return tmp_path / name

    return write


def test_predators_and_prey_are_ranked_within_their_sides(client, cli, tag, tmp_path):
    arguments = [f"--env-arg={name}={value}" for name, value in SMALL["env_args"].items()]
    arguments += ["--side", f"adversary={tmp_path}", "--side", f"agent={tag['meets']}", "random"]
    ranking = json.loads(cli("rank", TAG, *arguments, "--max-games", "240", "--json").stdout)
    listed = [(p["side"], p["policy"].rpartition("/")[2]) for p in ranking["players"]]
    assert listed[0] == ("adversary", "chases.safetensors") and len(listed) == 5
    assert listed[3:] == [("agent", "random"), ("agent", "meets.safetensors")]
    assert [p["elo"] for p in ranking["players"] if p["policy"] == "random"] == [1000, 1000]
    assert [entry["policy"] for entry in ranking["skipped"]] == [str(tag["meets"])]
    assert "agent never won" in ranking["warnings"][0]
    sides = {player["index"]: player["side"] for player in ranking["players"]}
    seated = {tuple(sides[p] for p in row.players) for row in client.episodes(ranking)}
    assert seated == {("adversary", "agent")}
    assert "compare only within a side" in cli("jobs", "show", ranking["id"]).stdout


def test_a_duel_on_one_side_compares_returns_against_the_same_opponents(client, tag):
    opponents = [tag["meets"], "random"]
    duel = client.duel(TAG, tag["chases"], tag["avoids"], opponent=opponents, **SMALL)
    assert (duel.verdict, duel.side, len(duel.players)) == ("accepted", "adversary", 2)
    rows = client.episodes(duel)
    new, old = ([(r.seed, r.policies[1]) for r in rows if r.players[0] == p] for p in (0, 1))
    assert new == old and len({policy for _, policy in new}) == 2

    second = client.duel("tictactoe", "random", "scripted", side="o", opponent="random")
    assert second.verdict == "rejected" and second.mean_returns[1] > 0.5 > second.mean_returns[0]


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda c, t: c.rank(TAG, sides={"adversery": "random"}), "Did you mean 'adversary'"),
        (lambda c, t: c.rank(TAG, ["random", t["chases"]]), "fits no side"),
        (lambda c, t: c.rank(TAG, [t["chases"], t["avoids"]], **SMALL), "plays side agent"),
        (lambda c, t: c.rank(TAG, "random"), "each has only 1"),
        (lambda c, t: c.rank("cartpole", sides={"x": "random"}), "has one side"),
        (lambda c, t: c.rank(KUHN, "random"), "needs 3 different"),
        (lambda c, t: c.duel(TAG, "random", "random"), "which side"),
        (lambda c, t: c.duel(TAG, "random", "random", side="agent"), "common opponent"),
    ],
)
def test_errors_name_the_cause(client, tag, ask, words):
    with pytest.raises(ScrimmageError, match=words):
        ask(client, tag)


def test_a_league_keeps_sides(client, checkpoint, tmp_path):
    red = [checkpoint(tmp_path / f"{i}.safetensors", likes=i, seed=i) for i in range(3)]
    first, second = (side.name for side in client.env("connect4").sides)
    assert client.rank("connect4", sides={first: red}, league="kept").games == 0
    client.rank("connect4", sides={second: "scripted"}, league="kept", opponents=1, games=8)
    assert len(client.league("kept").players) == 4
    client.rank("connect4", "random", league="kept", games=8)
    league = client.league("kept")
    assert [m.side for m in league.members] == [first] * 3 + [second, first, second]
    pairings = zip(league.pairings.player, league.pairings.opponent, strict=True)
    assert all(league.players[a].side != league.players[b].side for a, b in pairings)
    drawn = client.episodes(client.run("connect4", ["random", "league:kept"], fixed_sides=True))
    assert {row.policies[1] for row in drawn} == {"scripted", "random"}

    client.rank("connect4", "random", league="swapped")
    with pytest.raises(ScrimmageError, match="take each side in turn"):
        client.rank("connect4", sides={first: "scripted"}, league="swapped")


def test_three_sides_rotate_their_seats_and_are_rated(client, bettor):
    policies = [bettor("folds.safetensors", -9), "random", bettor("bets.safetensors", 9)]
    ranking = client.rank(KUHN, [*policies, bettor("half.safetensors", 1)], precision=40)
    assert ranking.precision_reached and ranking.first_side_elo is None
    rows = client.episodes(ranking)
    for rotation in zip(rows[::3], rows[1::3], rows[2::3], strict=True):
        assert len({(row.seed, *row.players) for row in rotation}) == 1
        assert {row.sides[0] for row in rotation} == {0, 1, 2}
    for player in ranking.players:
        assert player.wins == sum(row.players[row.winner] == player["index"] for row in rows)
    assert ranking.players[0].policy.endswith("bets.safetensors")


def test_a_watched_league_of_three_sides_waits_for_its_third(client, bettor, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(candidates, "SETTLE_SECONDS", 0.1)
    watch = client.watch(KUHN, [tmp_path, "random"], league="poker", games=30)
    games = [next(watch).games, next(watch).games]
    for step in range(3):
        bettor(f"model_{step}.safetensors", step)
        games.append(next(watch).games)
    watch.close()
    assert games == [0, 0, 0, 30, 60] and len(client.league("poker").players) == 4
