"""`rank` and `duel` through the real services."""

import asyncio
import csv
import json
import shutil

import pytest
from PIL import Image

import scrimmage


def test_a_messy_folder_is_ranked_and_the_rest_listed(cli, tmp_path, checkpoint, balancer):
    folder = tmp_path / "run"
    weak = checkpoint(folder / "model_10.safetensors", likes=-0.5)
    checkpoint(folder / "深い" / "模型_20.safetensors", likes=0.5)
    best = checkpoint(folder / "=best_30.safetensors", likes=3)
    shutil.copy(weak, folder / "same.safetensors")
    balancer("run/pole.safetensors", spin=1)
    (folder / "broken.zip").write_bytes(b"PK\x03\x04 cut short")
    (folder / "train.log").write_text("step 10")
    (folder / "vecnormalize_5_steps.pkl").write_bytes(b"")
    table, plot = tmp_path / "table.csv", tmp_path / "plot.png"
    options = ["--precision", 40, "--out", table, "--plot", plot]
    result = cli("rank", "connect4", folder, "random", *options, "--json")
    assert result.exit_code == 0, result.output

    ranking = json.loads(result.stdout)
    assert [player["step"] for player in ranking["players"] if player["step"]] == [30, 20, 10]
    assert [p["policy"] for p in ranking["players"] if p["tied_for_best"]] == [str(best)]
    assert {p["policy"]: p["elo"] for p in ranking["players"]}["random"] == 1000
    assert ranking["games"] == ranking["episodes_done"] and ranking["precision_reached"]
    skipped = {entry["policy"].rpartition("/")[2]: entry["reason"] for entry in ranking["skipped"]}
    assert len(skipped) == 5 and {"broken.zip", "train.log"} < set(skipped)
    assert skipped["same.safetensors"] == f"a duplicate of {weak}"
    assert "connect4" in skipped["pole.safetensors"]

    rows = list(csv.DictReader(table.open(encoding="utf-8")))
    assert [float(row["elo"]) for row in rows] == [p["elo"] for p in ranking["players"]]
    assert Image.open(plot).width > 500
    shown = cli("jobs", ranking["id"]).stdout
    assert f"* Best: {best.name}," in shown and "模型_20" in shown and "Skipped" in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rank", "connect4", "EMPTY"], ".safetensors"),
        (["rank", "connect4", "random", "random"], "2 different policies"),
        (["rank", "connect4", "random", "mcts:2", "--watch"], "--league"),
        (["rank", "connect4", "random", "mcts:2", "--precision", "0"], "precision"),
        (["rank", "connect4", "random", "mcts:2", "--max-games", "2"], "4 or more"),
        (["rank", "connect4", "random", "mcts:2", "--anchor", "nobody"], "'nobody'"),
        (["rank", "connect4", "random", "league:nowhere"], "no league 'nowhere'"),
        (["rank", "cartpole", "random", "--league", "poles"], "two sides"),
        (["duel", "connect4", "random", "mcts:2", "--elo0", "20"], "below elo1"),
        (["duel", "connect4", "random", "mcts:2", "--fixed-sides"], "rotate"),
        (["duel", "cartpole", "random", "random", "--elo1", "5"], "no Elo"),
    ],
)
def test_bad_input_names_its_cause(cli, tmp_path, arguments, words):
    result = cli(*(tmp_path if word == "EMPTY" else word for word in arguments))
    assert result.exit_code == 2 and words in result.stderr


def test_greedy_policies_are_two_games_until_openings_vary_them(client, tmp_path, checkpoint):
    pair = [checkpoint(tmp_path / f"{seed}.safetensors", likes=0, seed=seed) for seed in (1, 2)]
    ranking = client.rank("connect4", pair, actions="greedy")
    assert (ranking.games, ranking.pairings.deterministic) == (2, [True])
    assert "`openings=4`" in ranking.warnings[0]
    varied = client.rank("connect4", pair, actions="greedy", openings=4, precision=50)
    assert varied.precision_reached and varied.pairings.deterministic == [False]


def test_ratings_agree_with_the_episode_rows(client, tmp_path, checkpoint):
    path = checkpoint(tmp_path / "a.safetensors", likes=1)
    ranking = client.rank("connect4", [path, "random"], anchor=path, precision=15)
    winners = [row.winner for row in client.episodes(ranking)]
    first, second = ranking.players
    assert (first.elo, first.wins, first.losses) == (1000, winners.count(0), winners.count(1))
    score = (first.wins + first.draws / 2) / first.games
    assert 1 / (1 + 10 ** ((second.elo - 1000) / 400)) == pytest.approx(score, abs=0.01)


def test_rock_paper_scissors_through_an_adapter(cli):
    result = cli(
        "rank", "openspiel:matrix_rps", "bot:rock", "bot:paper", "bot:scissors", "--precision", 100
    )
    assert "Cycle: bot:rock beats bot:scissors beats bot:paper beats bot:rock." in result.stdout
    assert result.stdout.count("33%") == 3 and result.stdout.count(" 1000 ") == 3


@pytest.mark.slow
def test_teams(client):
    ranking = client.rank("lanes", ["random", "scripted"], max_games=60)
    assert [(p.policy, p.tied_for_best) for p in ranking.players] == [
        ("scripted", 1),
        ("random", 0),
    ]
    assert client.duel("lanes", "scripted", "random", elo1=100).verdict == "accepted"


def test_one_side_in_a_notebooks_running_loop(client, balancer):
    good, same, poor = balancer("a.pt", 1), balancer("b.pt", 1, scale=2), balancer("c.pt", 0)

    async def cell():
        async with scrimmage.connect_async(client.url) as other:
            duel = await other.duel("cartpole", good, poor, max_steps=100)
        return client.rank("cartpole", ["random", poor, good, same], max_steps=100), duel

    ranking, duel = asyncio.run(cell())
    frame = ranking.to_pandas()
    assert list(frame.policy) == [str(good), str(same), str(poor), "random"]
    assert list(frame.tied_for_best) == [True, True, False, False]
    assert (
        frame.mean_return[0] == 100 and frame.mean_return_low[3] < 22.35 < frame.mean_return_high[3]
    )
    assert len(ranking.plot().get_yticklabels()) == 4
    assert duel.to_pandas().verdict[0] == "accepted" and "accepted" in duel.plot().get_title()


def test_a_duel_gates_by_its_exit_status(cli, tmp_path, checkpoint, balancer):
    new, old = (checkpoint(tmp_path / f"{likes}.safetensors", likes) for likes in (2, 0))
    accepted = cli("duel", "connect4", new, old)
    assert accepted.exit_code == 0 and "Verdict: accepted" in accepted.stdout
    assert cli("duel", "connect4", old, new).exit_code == 3
    assert cli("duel", "connect4", old, "random", "--max-games", 20).exit_code == 4
    same = cli("duel", "connect4", old, old, "--not-worse", 10, "--json")
    assert same.exit_code == 0 and json.loads(same.stdout)["episodes_done"] == 0

    good, twin, poor = balancer("a.pt", 1), balancer("b.pt", 1, scale=2), balancer("c.pt", 0)
    gate = ("--not-worse", 25, "--max-steps", 100)
    assert cli("duel", "cartpole", twin, good, *gate).exit_code == 0
    assert cli("duel", "cartpole", poor, good, *gate).exit_code == 3
