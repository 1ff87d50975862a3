"""The package as users install it: from a wheel, away from the checkout, with no Redis."""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def test_a_wheel_holds_every_file_and_ranks_and_compares_without_redis(tmp_path):
    source = tmp_path / "source"
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for name in filter(None, listed):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    # With no target, the wheel is built from the sdist, which checks both.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    packaged = {f"scrimmage/{name}" for name in listed if name.startswith(("services/", "shared/"))}
    assert packaged <= set(zipfile.ZipFile(wheel).namelist())

    # The new environment borrows this one's dependencies, though not its editable install.
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    environment = {"PATH": str(python.parent), "HOME": str(tmp_path)}
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel]
    subprocess.run(install, check=True, capture_output=True, env=os.environ | {"PYTHONPATH": ""})
    (packages,) = (tmp_path / "venv" / "lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    command = [
        python.with_name("scrimmage"),
        "rank",
        "connect4",
        ROOT / "examples/ladder",
        "random",
    ]
    done = subprocess.run(
        [*command, "--precision=100", "--json"], env=environment, cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["players"][0]["policy"].endswith(".zip")

    tree = ROOT / "examples/runs/{algo}/{env}/seed{seed}"
    command = [python.with_name("scrimmage"), "compare", tree, "--episodes=1", "--json"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["algorithms"]) == 3
    assert "Valkey" in (tmp_path / ".local/share/scrimmage/logs/store.log").read_text()
