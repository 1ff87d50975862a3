"""What was archived reads as it did, by every route, and what is deleted leaves no file."""

import asyncio
import json
import time

import pyarrow.parquet as pq
import pytest

from scrimmage import ScrimmageError
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store import keys
from scrimmage.shared.store.archive.index import ArchiveIndex
from tests.agents.scripted_server import KEY, ScriptedServer, first_legal
from tests.cluster import until
from tests.conftest import ROOT, fetch

PPO = ROOT / "examples/cartpole_ppo.zip"
LONG = {"env": "tictactoe", "policies": ["random", "random"], "episodes": 200_000}


def everything(client, jobs):
    """What each route says of these jobs."""
    said = {"list": client.jobs(), "runs": fetch(f"{client.url}/v1/runs").json}
    for job in jobs:
        path = f"{client.url}/v1/jobs/{job.id}"
        last = job.episodes_done - 1
        for route in ("", f"/episodes?start={max(last - 99, 0)}", "/episodes?limit=9&format=csv"):
            said[job.id, route] = fetch(path + route).text
        resumed = {"Last-Event-ID": f"{max(last - 3000, 0)}-0"}
        said[job.id, "events"] = fetch(f"{path}/results", headers=resumed).text
        said[job.id, "replay"] = json.dumps(client.replay(job, last, frames=3))
    said["arrays"] = wire.jsonable(dict(client.trajectories(jobs[0])))
    said["weights"] = fetch(f"{client.url}/v1/policies/ppo/file").text
    return said


@pytest.fixture(scope="module")
def lab(archiving, tmp_path_factory):
    """Jobs that were played with no archive, what was said of them, and then an archive."""
    with archiving(tmp_path_factory.mktemp("archive")) as cluster:
        _, _, plain = cluster.start("gateway", "env policy", "grader")
        cluster.client = client = cluster.connect()
        client.upload(PPO, "ppo")
        cluster.jobs = [
            client.run("cartpole", "ppo", episodes=4, max_steps=20, record=True),
            client.run(**LONG, idempotency_key="long"),
            client.rank("tictactoe", ["scripted", "random"], league="main", games=16),
            client.duel("tictactoe", "scripted", "random", max_games=16),
        ]
        cluster.before = everything(client, cluster.jobs)
        cluster.kill(plain, 15)
        cluster.grader = cluster.start_grader()
        cluster.settle()
        yield cluster


def files(lab, pattern):
    return sorted(path for path in ROOT.joinpath(lab.location).rglob(pattern) if path.is_file())


def test_every_route_reads_as_it_did(lab):
    assert not lab.redis().hexists(keys.job(lab.jobs[0].id).record, "plan")
    assert everything(lab.client, lab.jobs) == lab.before


def test_the_files_are_tables_of_the_episodes(lab):
    parts = files(lab, f"{lab.jobs[1].id}-*/episodes/*.parquet")
    table = pq.read_table(parts[0].parent)
    assert len(parts) > 1
    assert table["counts.illegal_actions_1"].unique().to_pylist() == [0]
    assert table["episode"].to_pylist() == list(range(LONG["episodes"]))
    assert table["winner"].to_pylist().count(0) == lab.jobs[1].players[0].wins
    seam = pq.read_metadata(parts[0]).num_rows
    rows = lab.client.episodes(lab.jobs[1], seam - 2, 4)
    assert [row.seed for row in rows] == table["seed"].to_pylist()[seam - 2 : seam + 2]


def test_an_idempotency_key_still_finds_its_job(lab):
    assert lab.client.run(**LONG, idempotency_key="long").id == lab.jobs[1].id
    with pytest.raises(ScrimmageError, match="another request"):
        lab.client.run(**LONG, seed=1, idempotency_key="long")


def test_only_the_grader_loads_pyarrow(lab):
    loaded = {
        worker.name.split("-")[0]: ROOT.joinpath(f"/proc/{worker.process.pid}/maps").read_text()
        for worker in lab.workers
        if worker.exit_status is None
    }
    assert [name for name, maps in loaded.items() if "libarrow" in maps] == ["grader"]
    assert "pandas" not in loaded["grader"]


def test_a_sweep_is_archived_with_its_runs_which_are_reused_and_go_with_it(lab):
    client, store = lab.client, lab.redis()
    asked = {"episodes": 6, "sweep": {"g": [9.0, 10.0]}, "name": "gravity"}
    sweep = client.sweep("Pendulum-v1", "random", **asked)
    lab.settle()
    assert not store.hexists(keys.job(sweep.id).record, "summary")
    assert client.get(sweep) == sweep and fetch(f"{client.url}/v1/sweeps/{sweep.id}/table").text
    assert [job.id for job in client.jobs(kind="sweep", name="GRAV")] == [sweep.id]

    again = client.sweep("Pendulum-v1", "random", **asked)
    assert again.reused_episodes == 12
    assert [point.players for point in again.points] == [point.players for point in sweep.points]
    lab.settle()
    for job in (sweep, again):
        ids = [job.id, *(point.run for point in job.points)]
        assert all(files(lab, f"{each}-*/job.msgpack") for each in ids)
        client.delete(job)
        assert not any(files(lab, f"{each}-*/**/*") or store.keys(f"*{each}*") for each in ids)


def test_a_language_models_replies_are_archived_for_its_replays(lab):
    with ScriptedServer() as server:
        server.follow(first_legal)
        (worker,) = lab.start("policy", arguments=["--model", server.declared()], key_m=KEY)
        run = lab.client.run("tictactoe", ["llm:m", "random"], episodes=2)
        before = lab.client.replay(run, 1)
        lab.kill(worker, 15)
    lab.settle()
    assert not lab.redis().exists(keys.job(run.id).replies)
    assert before.transcript and lab.client.replay(run, 1) == before
    lab.client.delete(run)
    assert not files(lab, f"{run.id}-*/**/*")


def test_deleting_and_expiring_remove_the_files(lab):
    deleted, expiring = (
        lab.client.run("cartpole", "random", episodes=2, keep_seconds=keep) for keep in (None, 9999)
    )
    lab.settle()
    assert files(lab, f"{deleted.id}-*/*") and files(lab, f"{expiring.id}-*/*")
    lab.client.delete(deleted)
    assert not files(lab, f"{deleted.id}-*/**/*")

    store = lab.redis()
    ((folder, due),) = store.zrange(keys.ARCHIVE_TRASH, 0, -1, withscores=True)
    assert due == pytest.approx(store.expiretime(keys.job(expiring.id).record), abs=2)
    store.zadd(keys.ARCHIVE_TRASH, {folder: due - 9999})
    store.delete(keys.job(expiring.id).record)
    until(lambda: not files(lab, f"{expiring.id}-*/**/*"))


@pytest.mark.parametrize("pattern", ["*.safetensors", "job.msgpack", "*.parquet"])
def test_a_changed_or_missing_file_is_an_error_and_never_a_wrong_result(lab, pattern):
    job = lab.jobs[0].id
    (file,) = (path for path in files(lab, pattern) if job in str(path) or "policies" in path.parts)
    route = "policies/ppo/file" if "policies" in file.parts else f"runs/{job}/episodes/0/replay"
    whole = file.read_bytes()
    try:
        file.write_bytes(whole[:-20] + bytes([whole[-20] ^ 1]) + whole[-19:])
        assert "has changed" in fetch(f"{lab.client.url}/v1/{route}").json["error"]["message"]
        file.unlink()
        assert "is missing" in fetch(f"{lab.client.url}/v1/{route}").json["error"]["message"]
    finally:
        file.write_bytes(whole)


def test_without_its_archive_a_store_says_so_and_loses_nothing(lab, tmp_path):
    lab.kill(lab.grader, 15)
    reply = fetch(f"{lab.client.url}/v1/jobs/{lab.jobs[0].id}")
    assert (reply.status, reply.json["error"]["code"]) == (503, "no_archive")
    assert len(lab.client.jobs()) == len(lab.jobs)
    with pytest.raises(AssertionError, match="archive is not at"):
        lab.start_grader(archive=tmp_path)
    lab.workers.pop()

    lab.restart(lab.grader)
    (folder,) = ROOT.joinpath(lab.location).iterdir()
    unmounted = folder.rename(tmp_path / "away")
    run = lab.client.run("cartpole", "random", episodes=2)
    until(lambda: "archive is not at" in json.dumps(lab.client.status()))
    assert lab.redis().exists(keys.job(run.id).results) and not folder.exists()
    unmounted.rename(folder)
    lab.settle()
    assert len(lab.client.episodes(run)) == 2


@pytest.mark.slow
def test_a_long_job_is_archived_while_it_runs_and_outlives_its_grader(lab):
    run = lab.client.run(**LONG | {"episodes": 10**8}, wait=False)
    store, results = lab.redis(), keys.job(run.id).results
    until(lambda: files(lab, f"{run.id}-*/episodes/*") and not store.xrange(results, 0, 50_000))
    lab.kill(lab.grader)
    done = lab.client.get(run).episodes_done
    lab.restart(lab.grader)
    until(lambda: lab.client.get(run).episodes_done > done)
    run = lab.client.cancel(run)
    lab.settle()
    winners = pq.read_table(files(lab, f"{run.id}-*/episodes/*")[0].parent)["winner"].to_numpy()
    assert (len(winners), (winners == 0).sum()) == (run.episodes_done, run.players[0].wins)


def test_archiving_waits_for_jobs_only_briefly_and_while_there_is_room(archiving, tmp_path):
    async def ask():
        node = Node([Role.grader], cluster.store_url)
        async with node.store:
            return await ArchiveIndex(node).can_wait()

    def can_wait(age):
        store.zadd(keys.ARCHIVE_PENDING, {"policy:a": time.time() - age})
        return asyncio.run(ask())

    with archiving(tmp_path) as cluster:
        store = cluster.redis()
        assert not can_wait(age=1)
        store.zadd(keys.RUNNING_JOBS, {"job": 0})
        assert can_wait(age=1) and not can_wait(age=11)
        store.config_set("maxmemory", 2 * store.info("memory")["used_memory"])
        assert not can_wait(age=1)
