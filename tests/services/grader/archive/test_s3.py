"""The archive in a bucket of a real S3 server, SeaweedFS, on loopback."""

import json
import shutil
import signal
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from scrimmage.launcher.processes import Subprocess
from scrimmage.services.grader.archive.files import ArchiveFiles, Outage
from tests.cluster import free_ports, until
from tests.conftest import ROOT, fetch, required

pytestmark = pytest.mark.slow

KEYS = {"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "not-to-be-shown"}
PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A server with the bucket `lab`. It has the `files` there, and the `options` of its URLs."""
    weed = required(shutil.which("weed"), "needs SeaweedFS's `weed` on PATH")
    for name, value in (KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    command = [weed, "server", "-s3", f"-dir={tmp_path}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20"]
    command += [f"-{name}={port}" for name, port in ports.items()] + ["-s3.port.iceberg=0"]
    command += [f"-{part}.localSocket={tmp_path.parent / part}" for part in ("filer", "s3")]
    options = f"scheme=http&endpoint_override=127.0.0.1:{ports['s3.port']}&region=us-east-1"
    files, _ = fs.FileSystem.from_uri(f"s3://lab?{options}&allow_bucket_creation=true")

    def is_ready():
        assert server.exit_status is None, server.log_tail()
        try:
            files.create_dir("lab")
            files.open_output_stream("lab/ready").close()
        except OSError:
            return False
        return True

    server = Subprocess("weed", command, tmp_path / "weed.log", is_ready)
    server.files, server.options = files, options
    server.start()
    try:
        until(is_ready)
        yield server
    finally:
        server.process.kill()
        server.process.wait()


def test_work_goes_to_a_bucket_and_waits_in_redis_while_that_is_away(s3, archiving, tmp_path):
    def objects():
        found = s3.files.get_file_info(fs.FileSelector("lab/team", recursive=True))
        return [each.path for each in found if each.is_file]

    with archiving(f"s3://{':'.join(KEYS.values())}@lab/team?{s3.options}") as cluster:
        with pytest.raises(AssertionError, match="cannot be used"):
            cluster.start_grader(archive=f"s3://lab:mistyped@lab/team?{s3.options}")
        cluster.workers.pop()
        cluster.start("gateway", "env policy")
        grader, client = cluster.start_grader(), cluster.connect()
        policy = client.upload(ROOT / "examples/cartpole_ppo.zip", "ppo")
        run = client.run("cartpole", "ppo", episodes=50, max_steps=30, record=True)
        rows = client.episodes(run)
        cluster.settle()
        assert (client.get(run), client.episodes(run)) == (run, rows)
        assert client.replay(run, 49).matches
        assert len(client.trajectories(run)["rewards"]) == run.steps
        client.export("ppo", tmp_path / "ppo.safetensors")
        assert client.upload(tmp_path / "ppo.safetensors").id == policy.id
        (part,) = (path for path in objects() if path.endswith(".parquet"))
        assert pq.read_table(part, filesystem=s3.files)["seed"].to_pylist() == [
            r.seed for r in rows
        ]

        client.delete_policy("ppo")
        assert not [path for path in objects() if path.endswith(".safetensors")]
        deleted = client.run("cartpole", "random", episodes=5)
        cluster.settle()
        client.delete(deleted)
        assert not [path for path in objects() if deleted.id in path]

        cluster.kill(s3)
        later = client.run("cartpole", "random", episodes=5)
        assert fetch(f"{client.url}/v1/runs/{run.id}").status == 503
        until(lambda: "cannot be used" in json.dumps(client.status()))
        assert len(client.episodes(later)) == 5
        said = json.dumps(client.status()) + grader.log.read_text()
        assert "s3://lab/team" in said and KEYS["AWS_SECRET_ACCESS_KEY"] not in said


@pytest.mark.chaos
@pytest.mark.parametrize("outage", [signal.SIGSTOP, signal.SIGKILL], ids=["silent", "gone"])
def test_a_first_grader_starts_while_the_server_is_away(s3, archiving, outage):
    s3.process.send_signal(outage)
    with archiving(f"s3://lab/team?{s3.options}") as cluster:
        cluster.start("gateway", "env")
        cluster.start_grader()
        client = cluster.connect()
        run = client.run("cartpole", "random", episodes=5)
        until(lambda: "The archive at s3://lab/team" in json.dumps(client.status()))
        if outage == signal.SIGSTOP:
            s3.process.send_signal(signal.SIGCONT)
            cluster.settle()
        assert len(client.episodes(run)) == 5


def test_an_outage_is_also_known_by_a_failed_search_for_the_region(s3, monkeypatch):
    """pyarrow asks only AWS for a region, so our own server's error stands in for that one."""

    def from_uri(location):
        s3.files.get_file_info("lab")

    s3.process.kill()
    s3.process.wait()
    monkeypatch.setattr(fs, "FileSystem", SimpleNamespace(from_uri=from_uri))
    with pytest.raises(Outage):
        ArchiveFiles(f"s3://lab/team?{s3.options}", "store")
