import csv

import pytest
import scipy.stats

from scrimmage import ScrimmageError

BOTS = ["bot:always0", "bot:always1", "bot:always2"]


def test_success_comes_unasked_with_a_binomial_interval(client):
    """This bot's episodes differ in nothing but their info."""
    run = client.run("errand", "bot:always1", episodes=80)
    rows = client.episodes(run)
    assert [row.metrics["success"] for row in rows] == [[row.seed % 4 == 0] for row in rows]
    wins = sum(row.seed % 4 == 0 for row in rows)
    expected = scipy.stats.binomtest(wins, 80).proportion_ci()
    assert run.players[0].metrics["success"].mean == pytest.approx(wins / 80)
    assert run.players[0].metrics["success"].ci95 == pytest.approx(list(expected), abs=1e-3)


def test_each_reduction_of_plain_nested_and_rare_keys(client, tmp_path):
    asked = [
        "cost:sum",
        "parts.height",
        "parts.height:max",
        "parts.height:mean",
        "bonus:sum",
        "bonus",
    ]
    run = client.run("errand", "bot:always1", episodes=40, metrics=asked)
    means = {name: grade.mean for name, grade in run.players[0].metrics.items()}
    lucky = means.pop("success")
    heights = {"parts.height:last": 4, "parts.height:max": 7, "parts.height:mean": 3.5}
    assert means == pytest.approx({"cost": 2, **heights, "bonus:sum": 8 * lucky, "bonus:last": 8})
    assert any("of episodes have bonus:last" in warning for warning in run.warnings)
    client.save_episodes(run, tmp_path / "rows.csv")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert {(row["cost_0"], row["bonus:last_0"]) for row in rows} == {("2.0", ""), ("2.0", "8.0")}
    assert client.episodes(run).to_pandas().cost.tolist() == [2] * 40


def test_a_metric_that_never_appears_lists_the_keys_that_did(cli):
    ran = cli("run", "errand", "random", "-n", 20, "--metric", "cots:sum")
    assert ran.exit_code and "It has bonus, cost, is_success, parts.height." in ran.stderr
    assert "KEY:sum" in cli("run", "errand", "random", "--metric", "cost:total").stderr


def test_each_agents_info_follows_its_player_as_sides_rotate(client):
    run = client.run("bidding", BOTS[1:], episodes=8, metrics=["spent"])
    assert [player.metrics["spent"].mean for player in run.players] == [1, 2]


def test_rankings_and_duels_go_by_a_metric_where_lower_is_better(client, cli):
    by = {"by": "cost:sum", "lower_is_better": True}
    ranking = client.rank("errand", BOTS, episodes=8, **by)
    assert [p.policy for p in ranking.players] == BOTS and ranking.episodes_done == 24
    assert [(p.metrics["cost"].mean, p.mean_return) for p in ranking.players] == [
        (0, 0),
        (2, 4),
        (4, 8),
    ]
    assert ranking.to_pandas().cost.tolist() == [0, 2, 4]
    duel = client.duel("errand", "bot:always0", "random", **by)
    assert duel.verdict == "accepted" and duel.lead > 1 and duel.mean_returns[0] == 0
    ran = cli("duel", "bidding", *BOTS[:2], "--by", "spent", "--lower-is-better")
    assert ran.exit_code == 0 and cli("duel", "bidding", *BOTS[:2]).exit_code == 3
    with pytest.raises(ScrimmageError, match="has no bonus"):
        client.rank("errand", BOTS, by="bonus")
    assert client.duel("errand", "random", "random", **by).mean_returns is None


def test_a_forfeit_cannot_win_a_ranking_by_a_metric(client):
    options = {"by": "cost:sum", "lower_is_better": True, "episodes": 2, "on_illegal": "forfeit"}
    with pytest.raises(ScrimmageError, match="could improve its cost"):
        client.rank("errand", ["bot:always1", "bot:always1(a=7)"], **options)


def test_a_forfeited_episode_is_no_success(client):
    options = {"episodes": 40, "seed": 0, "on_illegal": "forfeit", "bounds": (0, 8)}
    run = client.run("errand", [["bot:always1", "bot:always1(a=7)"]], **options)
    rows = client.episodes(run)
    successes = sum(row.reason != "forfeit" and row.seed % 4 == 0 for row in rows)
    assert successes and any(row.reason == "forfeit" for row in rows)
    assert run.players[0].metrics["success"].mean == pytest.approx(successes / 40)
