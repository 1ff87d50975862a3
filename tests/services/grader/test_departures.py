"""A policy that leaves a league takes its games along, and the league goes on."""

import json

import pytest

from scrimmage import ScrimmageError
from tests.cluster import until


def records(league):
    """Each pairing's wins, draws and losses, by the players' names."""
    names, pairings = [player.policy for player in league.players], league.pairings
    columns = (pairings[name] for name in ("player", "opponent", "wins", "draws", "losses"))
    return {(names[a], names[b]): rest for a, b, *rest in zip(*columns, strict=True)}


def test_the_others_keep_their_own_games_and_newcomers_never_meet_it(
    client, cli, checkpoint, tmp_path
):
    stored = client.upload(checkpoint(tmp_path / "m.safetensors", 0.7, seed=91), "leaver")
    first = client.rank("connect4", ["random", "leaver", "scripted", "mcts:5"], league="a/b")
    before = client.league("a/b")
    with pytest.raises(ScrimmageError, match="leagues remove"):
        client.delete_policy("leaver")
    assert "leaver" in cli("leagues", "remove", "a/b", "laever").stderr

    after = json.loads(cli("leagues", "remove", "a/b", stored.id[:8], "--json").stdout)
    league = client.league("a/b")
    assert after == league
    assert [member.policy for member in league.members] == ["random", "scripted", "mcts:5"]
    kept = {pair: record for pair, record in records(before).items() if "leaver" not in pair}
    assert records(league) == kept and league.games == sum(map(sum, kept.values()))
    online = {player.policy: player.online_elo for player in before.players}
    assert all(player.online_elo == online[player.policy] for player in league.players)
    assert client.get(first) == first

    client.delete_policy("leaver")
    assert client.rank("connect4", "mcts:6", league="a/b").episodes_done == 128
    now = records(client.league("a/b"))
    assert {pair: now[pair] for pair in now if "mcts:6" not in pair} == kept


def test_one_left_without_games_is_unrated_until_it_is_added_again(client, cli):
    client.rank("tictactoe", ["random", "scripted"], league="pair", games=8)
    assert "Members without games: 1." in cli("leagues", "remove", "pair", "random").stdout
    assert (client.league("pair").games, client.league("pair").players) == (0, [])
    client.rank("tictactoe", "random", league="pair", games=8)
    assert {player.games for player in client.league("pair").players} == {8}
    for member in ("random", "scripted"):
        league = client.leave_league("pair", member)
    assert league.members == []


def test_it_leaves_every_side_that_it_has(client):
    sides = [side["name"] for side in client.env("tictactoe").sides]
    everyone = [{"policy": p, "side": s} for p in ("random", "scripted", "mcts:5") for s in sides]
    client.rank("tictactoe", everyone, league="sides", games=8)
    league = client.leave_league("sides", "scripted")
    assert {(player.policy, player.side) for player in league.players} == {
        (policy, side) for policy in ("random", "mcts:5") for side in sides
    }


def test_nobody_leaves_while_a_ranking_adds_to_the_league(client):
    client.rank("tictactoe", ["random", "scripted", "mcts:3"], league="busy", games=8)
    job = client.rank("tictactoe", "mcts:500", league="busy", games=100_000, wait=False)
    try:
        until(lambda: client.get(job).status == "running")
        with pytest.raises(ScrimmageError, match=job.id):
            client.leave_league("busy", "random")
    finally:
        client.cancel(job)
    league = client.leave_league("busy", "random")
    assert {player.policy for player in league.players} == {"scripted", "mcts:3"}
