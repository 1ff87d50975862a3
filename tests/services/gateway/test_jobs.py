"""The list of jobs of every kind, from HTTP, Python and the command line."""

import io
import json
from urllib.request import urlopen

import pandas
import pytest

import scrimmage


@pytest.fixture(scope="module")
def named(client):
    """Three jobs, newest first."""
    run = client.run("cartpole", "random", episodes=4, name="Größe listed a")
    duel = client.duel("tictactoe", "random", "scripted", max_games=4, name="listed [b]")
    bots = ["random", "scripted", "mcts:1", "mcts:2", "mcts:3"]
    ranking = client.rank("tictactoe", bots, max_games=400, name="LISTED c")
    return [ranking, duel, run]


def test_jobs_of_every_kind_are_filtered(client, named):
    ranking, duel, run = named

    def ids(**filters):
        return [job.id for job in client.jobs(**{"name": "listed", **filters})]

    assert ids() == [ranking.id, duel.id, run.id]
    assert ids(kind="duel") == ids(name="listed [") == [duel.id]
    assert ids(env="cartpole") == ids(name="GRÖSSE") == [run.id]
    assert ids(status="running") == []
    listed = client.jobs(name="listed c")[0]
    assert (listed.name, listed.entrants, len(listed.policies)) == ("LISTED c", 5, 4)
    assert (listed.created, listed.episodes_done) == (ranking.created, ranking.episodes_done)
    with pytest.raises(scrimmage.ScrimmageError, match="'run', 'ranking'"):
        client.jobs(kind="race")


def test_pages_hold_each_job_once(http, named):
    first = http("GET", "/v1/jobs?name=listed&limit=2").json
    second = http("GET", f"/v1/jobs?name=listed&limit=1&before={first['next']}").json
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == [job.id for job in named]
    assert second["next"] is None


def test_the_command_shows_cancels_and_deletes_every_kind(client, cli):
    duel = json.loads(
        cli("duel", "tictactoe", "scripted", "random", "--name", "[red]gone", "--json").stdout
    )
    run = client.run("connect4", ["mcts:2000", "random"], episodes=10**6, wait=False)
    assert "[red]gone" in cli("jobs", "--kind", "duel").stdout
    assert f"Duel {duel['id']}: done" in cli("jobs", duel["id"]).stdout
    stopped = json.loads(cli("jobs", "cancel", run.id, duel["id"], "--json").stdout)["jobs"]
    assert [job["status"] for job in stopped] == ["cancelled", "done"]

    assert cli("jobs", "delete", duel["id"], "mistyped").exit_code == 2
    assert client.get(duel).name == "[red]gone"
    assert cli("jobs", "delete", duel["id"], run.id).exit_code == 0
    assert not {duel["id"], run.id} & {job.id for job in client.jobs(limit=None)}


@pytest.mark.parametrize("index", [0, 2])
def test_a_parquet_file_has_the_rows_of_the_csv(cli, named, tmp_path, index):
    for suffix in ("csv", "parquet"):
        assert cli("jobs", named[index].id, "--out", tmp_path / f"rows.{suffix}").exit_code == 0
    table = pandas.read_parquet(tmp_path / "rows.parquet")
    assert len(table) == named[index].episodes_done
    pandas.testing.assert_frame_equal(table, pandas.read_csv(tmp_path / "rows.csv"))


def test_a_parquet_file_may_be_empty_or_have_many_row_groups(client, tmp_path):
    run = client.run("tictactoe", ["scripted", "scripted"], episodes=80_000)
    client.save_episodes(run, file := tmp_path / "rows.parquet")
    assert pandas.read_parquet(file).episode.tolist() == list(range(80_000))
    with urlopen(f"{client.url}/v1/jobs/{run.id}/episodes?format=parquet&player=nobody") as reply:
        assert pandas.read_parquet(io.BytesIO(reply.read())).empty
    client.delete(run)
