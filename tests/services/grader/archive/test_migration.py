"""A store of format 1 moves to the archive by itself, and whole, however often that is cut off."""

import json
import shutil

import pytest

import scrimmage
from scrimmage.launcher.archiving import GROWTH_BYTES
from scrimmage.shared.store import keys
from tests.cluster import until
from tests.stores.test_stores import assert_holds
from tests.stores.write import STORES, read, replays

OLD = STORES / "format-1"

pytestmark = pytest.mark.slow


def test_a_migration_that_is_cut_off_at_any_file_resumes(archiving, tmp_path):
    expected = json.loads((OLD / "expected.json").read_text())
    cluster = archiving(tmp_path)
    shutil.copytree(OLD / "store", cluster.folder / "aof", dirs_exist_ok=True)

    def written():
        return sum(path.is_file() for path in tmp_path.rglob("*"))

    def assert_whole():
        for path, then in expected["replies"].items():
            assert_holds(read(client, path), then, path)

    with cluster:
        cluster.start("gateway")
        client, store, cuts = cluster.connect(), cluster.redis(), 0
        grader = cluster.start_grader()
        for count in (2, 5, 9, 14):
            until(lambda count=count: written() >= count)
            cluster.kill(grader)
            cuts += bool(store.exists(keys.ARCHIVE_PENDING))
            if count == 5:
                cluster.kill(cluster.store)
                cluster.restart(cluster.store)
            cluster.restart(grader)
        assert cuts
        cluster.start("env policy", lease_seconds=30)  # On a busy machine, it may miss heartbeats.
        assert_whole()
        run = client.wait(expected["unfinished"]["id"])
        session = expected["session"]["document"]["id"]
        store.delete(keys.session(session).results)  # A session's results are not archived.
        cluster.settle()
        assert_whole()
        assert_holds(client.episodes(run), expected["unfinished"]["rows"])
        then = json.loads((OLD / "replays.json").read_text())
        assert_holds(replays(client, expected["replies"]), then)


def test_a_data_folder_that_has_grown_is_archived_and_compacted_as_its_stack_stops(tmp_path):
    def size(name):
        return sum(path.stat().st_size for path in (tmp_path / name).rglob("*") if path.is_file())

    with scrimmage.connect(data=tmp_path, workers=1) as client:
        run = client.run("tictactoe", ["random", "random"], episodes=300_000)
        rows = client.episodes(run, 0, 5), client.episodes(run, 299_995)
    assert size("store") < GROWTH_BYTES + 2**20 and size("archive")
    moved = tmp_path.rename(tmp_path.with_name("moved"))
    with scrimmage.connect(data=moved, workers=1) as client:
        assert client.get(run) == run
        assert (client.episodes(run, 0, 5), client.episodes(run, 299_995)) == rows
