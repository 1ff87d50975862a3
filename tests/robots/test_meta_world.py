"""The real Meta-World, whose env worker runs in a venv of its own and joins an ordinary stack."""

import json
import os
import subprocess
from pathlib import Path

import av
import pytest
from typer.testing import CliRunner

import scrimmage
from scrimmage.cli import make_app
from tests.cluster import until
from tests.conftest import ROOT, required

pytestmark = pytest.mark.slow

PLUGIN = ROOT / "examples" / "meta_world.py"
STEPS = 120
"""The experts need about 100 steps, of the 500 that an episode may have."""
RULES = ["--success", "any", "--max-steps", STEPS]
EXPERT = "bot:expert"
NOISY = "bot:expert(noise=2)"


@pytest.fixture(scope="module")
def python():
    cure = "Set SCRIMMAGE_METAWORLD_PYTHON, as `make test-slow` does."
    return required(os.environ.get("SCRIMMAGE_METAWORLD_PYTHON"), cure)


@pytest.fixture(scope="module")
def client(python, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    command = [python, "-m", "scrimmage", "serve", "env", "--data", data, "--plugin", PLUGIN]

    def has_joined():
        assert worker.poll() is None
        return ["env"] in [each["roles"] for each in connected.status()["workers"]]

    with scrimmage.connect(data=data, workers=1) as connected, subprocess.Popen(command) as worker:
        try:
            until(has_joined, pause=0.5)
            yield connected
        finally:
            worker.terminate()


@pytest.fixture(scope="module")
def printed(client):
    """Runs a command of our own venv, and returns its JSON."""

    def run(*arguments):
        words = [*map(str, arguments), "--url", client.url, "--json"]
        result = CliRunner().invoke(make_app(), words, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="module")
def table(printed):
    return printed("run", "metaworld", EXPERT, NOISY, "--task", "all", *RULES, "-n", 2)


def test_the_table_has_ten_tasks_whose_episodes_are_meta_worlds_own(client, python, table):
    expert, noisy = table["players"]
    assert len(expert["tasks"]) == len(noisy["tasks"]) == 10
    assert expert["metrics"]["success"]["mean"] > 0.8 > 0.5 > noisy["metrics"]["success"]["mean"]
    rows = client.episodes(table, player=EXPERT)
    assert len({row.returns[0] for row in rows}) == 20
    latest = {row.task: row for row in rows}.values()
    episodes = [f"{row.task}:{row.seed}" for row in latest]
    loop = Path(__file__).with_name("meta_world_loop.py")
    own = json.loads(subprocess.check_output([python, loop, PLUGIN, str(STEPS), *episodes]))
    assert [[row.returns[0], row.metrics["success"][0]] for row in latest] == own


def test_the_verdict_is_that_the_experts_are_better(printed):
    """A duel plays each task at least 20 times, so it gets two that the experts do in 75 steps."""
    tasks = ["--task", "reach-v3,button-press-topdown-v3"]
    rules = ["--success", "any", "--max-steps", 75, "--by", "success"]
    duel = printed("duel", "metaworld", EXPERT, NOISY, *tasks, *rules)
    assert duel["verdict"] == "accepted"


def test_a_failure_is_replayed_as_it_was_into_a_video(client, printed, table, tmp_path):
    flags = ["--render", tmp_path, "--limit", 1, "--stop", 4]
    (row,) = printed("replay", table["id"], "failures", *flags)
    assert row["metrics"]["success"] == [0]
    with av.open(tmp_path / f"episode-{row['episode']}-{row['task']}.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert [frame.shape for frame in frames] == [(320, 320, 3)] * 5
    assert (frames[0] != frames[-1]).any()
    assert client.replay(table, row["episode"], stop=0).matches
