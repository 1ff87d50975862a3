"""Every route and command for a job gives its result, or says why not, for every kind of job."""

import json

import numpy as np
import pandas
import pytest

from scrimmage import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind

PARENTS = ["sweep", "comparison"]


@pytest.fixture(scope="module")
def jobs(client):
    trained = [
        {"policy": policy, "algorithm": policy, "env": env, "seed": 0}
        for policy in ("random", "scripted")
        for env in ("cartpole", "llm-control")
    ]
    few = {"episodes": 3, "max_steps": 9}
    return {
        "run": client.run("cartpole", "random", **few),
        "ranking": client.rank("tictactoe", ["random", "scripted"], max_games=8),
        "duel": client.duel("tictactoe", "random", "scripted", max_games=4),
        "population": client.population("cartpole", np.eye(2, 10), **few),
        "comparison": client.compare(trained, **few),
        "sweep": client.sweep("errand", "bot:always2", {"wage": [1, 3]}, **few),
    }


@pytest.mark.parametrize("kind", JobKind)
def test_every_kind_writes_all_of_its_episodes(jobs, cli, tmp_path, kind):
    for suffix in ("csv", "parquet", "jsonl"):
        assert cli("jobs", "show", jobs[kind].id, "--out", tmp_path / f"x.{suffix}").exit_code == 0
    tables = [
        pandas.read_csv(tmp_path / "x.csv"),
        pandas.read_parquet(tmp_path / "x.parquet"),
        pandas.read_json(tmp_path / "x.jsonl", lines=True),
    ]
    numbers = list(range(jobs[kind].episodes_done))
    assert numbers and [table.episode.tolist() for table in tables] == [numbers] * 3


@pytest.mark.parametrize("kind", JobKind)
def test_every_route_and_command_answers_for_every_kind(jobs, http, cli, kind):
    job = jobs[kind]
    refused = {}
    for path in http("GET", "/openapi.json").json["paths"]:
        if path.startswith("/v1/jobs/{id}"):
            method = "POST" if path.endswith("/cancel") else "GET"
            reply = http(method, path.format(id=job.id, episode=1))
            other_spelling = path.replace("jobs", f"{kind}s").format(id=job.id, episode=1)
            assert http(method, other_spelling).status == reply.status
            if reply.status != 200:
                refused[path.rpartition("/")[2]] = reply.json["error"]["code"]
    expected = {"trajectories": "no_trajectories"}
    expected |= {} if kind in PARENTS else {"table": "wrong_kind", "plot": "wrong_kind"}
    if kind == "population":
        expected |= dict.fromkeys(("replay", "video"), "weights_dropped")
    assert refused == expected
    for command in (["jobs", "show"], ["jobs", "cancel"]):
        assert job.id in cli(*command, job.id).stdout
    assert cli("replay", job.id, 1).exit_code == (2 if kind == "population" else 0)
    assert cli("replay", job.id, "best").exit_code == (0 if kind == "run" else 2)


def test_a_sweeps_episodes_are_those_of_its_runs(client, jobs):
    sweep = jobs["sweep"]
    rows = client.episodes(sweep)
    # Four steps each pay twice the wage.
    assert [(row.env_args["wage"], row.returns) for row in rows] == [(1, [8])] * 3 + [(3, [24])] * 3
    assert client.episodes(sweep, start=2, limit=2) == rows[2:4]
    replay = client.replay(sweep, 4)
    assert (replay.run, replay.episode) == (rows[4].run, rows[4].run_episode)
    assert (replay.run, replay.episode, replay.matches) == (sweep.points[1].run, 1, True)


def test_a_column_that_only_a_later_run_has_is_kept(client, tmp_path):
    trained = [
        {"policy": "random", "algorithm": "a", "env": env, "seed": 0}
        for env in ("cartpole", "errand")
    ]
    comparison = client.compare(trained, episodes=2)
    for suffix, read in [("csv", pandas.read_csv), ("parquet", pandas.read_parquet)]:
        client.save_episodes(comparison, file := tmp_path / f"x.{suffix}")
        assert read(file).groupby("env").success_0.count().to_dict() == {"cartpole": 0, "errand": 2}
    client.delete(comparison.scores[0].run)
    with pytest.raises(ScrimmageError, match="was deleted"):
        client.episodes(comparison)


def test_a_comparison_is_found_by_each_of_its_environments(client, http):
    envs = ["Zork-v1", "Zelda-v2"]
    scores = [{"algorithm": "a", "env": env, "seed": 0, "score": 1} for env in envs]
    job = client.wait(http("POST", "/v1/comparisons", {"scores": scores}).json)
    found = [[each.id for each in client.jobs(env=env)] for env in [*envs, "Zork-v2"]]
    assert found == [[job.id], [job.id], []]


def test_a_job_without_episodes_writes_no_file(client, http, cli, tmp_path):
    scores = [{"algorithm": "a", "env": "e", "seed": seed, "score": seed} for seed in range(3)]
    job = client.wait(http("POST", "/v1/comparisons", {"scores": scores}).json)
    shown = cli("jobs", "show", job.id, "--out", tmp_path / "x.csv")
    assert shown.exit_code == 2 and "has no episodes" in shown.stderr
    assert not list(tmp_path.iterdir())
    assert json.loads(cli("jobs", "show", job.id, "--json").stdout)["status"] == "done"
