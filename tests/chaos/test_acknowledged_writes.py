"""A power cut, on a real file system: only what has reached the block device is kept."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
import redis

import scrimmage
from tests.cluster import Cluster
from tests.conftest import ROOT, fetch

pytestmark = pytest.mark.slow


@contextmanager
def mounted(image):
    folder = image.with_suffix("")
    folder.mkdir()
    if subprocess.run(["mount", "-o", "loop,commit=600", image, folder]).returncode:
        pytest.skip("A power cut needs the right to mount a loop device.")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def after_power_cut(image, name):
    """A gateway on what the disk holds now."""
    with mounted(shutil.copyfile(image, image.with_stem(name))) as folder:
        (folder / "data/store").rename(folder / "aof")
        with Cluster(disk=folder) as cluster:
            cluster.start("gateway grader")
            yield cluster.connect()


def test_what_was_acknowledged_outlasts_a_power_cut(tmp_path):
    image = tmp_path / "disk.img"
    subprocess.run(["mkfs.ext4", "-q", image, "64M"], check=True)
    with mounted(image) as disk, scrimmage.connect(data=disk / "data", workers=1) as client:
        with redis.Redis(unix_socket_path=str(disk / "data/running/store"), protocol=2) as store:
            store.config_set("appendfsync", "no")  # The cut comes before Redis's next flush.

        league = {"name": "main", "env": "tictactoe"}
        assert fetch(f"{client.url}/v1/leagues", "POST", league).status == 201
        with after_power_cut(image, "league") as restarted:
            assert restarted.league("main").name == "main"

        run = client.run("tictactoe", ["random", "random"], wait=False)
        with after_power_cut(image, "job") as restarted:
            assert restarted.get(run).id == run.id

        policy = client.upload(ROOT / "examples/cartpole_ppo.zip", "ppo")
        with after_power_cut(image, "upload") as restarted:
            assert fetch(f"{restarted.url}/v1/policies/ppo").json["id"] == policy.id
