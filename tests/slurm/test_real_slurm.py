"""The manual's scripts, on a real Slurm."""

import json
import os
import re
import shlex
import shutil
import socket
import stat
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import scrimmage
from tests.agents.scripted_server import KEY, ScriptedServer
from tests.conftest import ROOT, fetch
from tests.slurm.conftest import SCRIPTS, new_project, slurm

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(600)]


def results(project, data):
    """The files that `evaluate.sh` wrote, and the rows of every job in its data folder."""
    files = [(project.folder / name).read_text() for name in ("table.tex", "ranking.csv")]
    with scrimmage.connect(data=data, workers=1) as client:
        jobs = client.jobs()
        assert [job.kind for job in jobs] == ["ranking", "comparison"]
        ranking, comparison = (client.episodes(job) for job in jobs)
    for row in comparison:
        del row["run"]  # Every job has an id of its own.
    return {"files": files, "ranking": ranking, "comparison": comparison}


@pytest.fixture(scope="module")
def single_machine():
    with new_project() as project:
        project.run("sh", "-c", SCRIPTS["evaluate.sh"].replace("--slurm", ""))
        return results(project, project.folder / "data")


def held_job(project):
    """A job of `evaluate.sh` in the middle of its ranking, and a node that has an episode of it."""
    (project.folder / "hold").touch()
    job = project.submit("evaluate.sh")
    held = job.until(lambda: next(project.folder.glob("held.*"), None))
    return job, held.suffix[1:]


def test_both_nodes_give_a_single_machines_rows_though_one_step_dies(project, single_machine):
    job, node = held_job(project)
    assert len(project.begun("pole")) == len(project.begun("sticks")) == 2
    killed = job.step_on(node)
    slurm("scancel", "--signal=KILL", killed)
    job.until(lambda: job.step_on(node) not in (killed, None))
    (project.folder / "hold").unlink()
    assert job.end() == "COMPLETED", job.output
    assert f"Data and logs: {job.data}" in job.output
    assert results(project, job.data) == single_machine


def test_a_requeue_goes_on_from_what_was_finished(project, single_machine):
    job, _ = held_job(project)
    claim = json.loads((job.data / "machine").read_text())
    slurm("scontrol", "requeuehold", job.id)
    job.until(lambda: not project.processes())
    # This is what a first node leaves if it dies, on a file system whose locks prove nothing.
    (job.data / "machine").write_text(json.dumps(claim | {"host": "dead", "locks": "unknown"}))
    (project.folder / "hold").unlink()
    (project.folder / "table.tex").unlink()
    job.until(lambda: slurm("squeue", "--noheader", f"--jobs={job.id}", "--format=%T") == "PENDING")
    time.sleep(2)  # Slurm refuses a job's new credential within a second of revoking the old one.
    slurm("scontrol", "release", job.id)
    slurm("scontrol", "update", f"JobId={job.id}", "StartTime=now")
    assert job.end() == "COMPLETED", job.output
    assert results(project, job.data) == single_machine
    assert not project.begun("pole", attempt=1)
    assert 0 < sum(project.begun("sticks", attempt=1).values()) < len(single_machine["ranking"])


@pytest.fixture
def closed_url():
    """The URL of a port of our own, on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def model_server():
    with ScriptedServer() as server:
        yield server


def second_node():
    return slurm("sinfo", "--noheader", "--Node", "--format=%N").split()[1]


def start_while_losing_a_node(project, script):
    """The second node's step is killed before it is ready. The node then joins by itself."""
    second = second_node()
    (stuck := project.folder / f"stuck.{second}").touch()
    job = project.submit(script)

    def kill_until_noticed():
        # A step that Slurm lists may have no process yet, and then outlives the signal.
        if step := job.step_on(second):
            subprocess.run(["scancel", "--signal=KILL", step], capture_output=True)
        return f"Warning: node {second} has not started" in job.output

    job.until(kill_until_noticed)
    stuck.unlink()
    return job


def test_up_is_private_has_its_code_on_every_node_and_ends_with_scancel(
    project, closed_url, model_server
):
    loader = f"{ROOT}/tests/loaders/linear.py:load"
    project.variables |= {
        "SCRIMMAGE_LOADERS": loader,
        "SCRIMMAGE_MODELS": model_server.declared("tiny"),
        "SCRIMMAGE_KEY_TINY": KEY,
        # Nothing asks this server, so it need not exist.
        "SCRIMMAGE_ENV_SERVERS": f"words={closed_url}",
    }
    job = start_while_losing_a_node(project, "up.sh")
    link_file = Path(re.search(r"the link in (\S+),", job.output)[1])
    link = link_file.read_text().strip()
    gateway = urlsplit(link)
    assert f"ssh -N -L {gateway.port}:127.0.0.1:{gateway.port} -J " in job.output

    cpus = int(slurm("squeue", "--noheader", f"--jobs={job.id}", "--format=%C"))
    with scrimmage.connect(link) as client:

        def all_players():
            players = [worker for worker in client.status().workers if "env" in worker["roles"]]
            return len(players) == cpus and players

        players = job.until(all_players)
        assert "openenv:words" in [env.id for env in client.envs()]
        assert_plays_a_loader_and_a_model(client, project.folder, loader, model_server)
    assert len({worker["bus"] for worker in players}) == 2
    assert len({worker["details"]["catalog"] for worker in players}) == 1
    for details in (worker["details"] for worker in players):
        assert len(details["plugins"]) == 2  # The plug-in and the server.
        assert (details["loaders"], details["models"]) == (["linear.py:load"], ["tiny"])

    assert_private(project, job, link_file)
    if os.geteuid() == 0:  # Only root can act as another user.
        assert_closed_to_nobody(project, job, link_file)

    # A command that brings other code gets workers of its own, on every node.
    command = ["scrimmage", "run", "countdown", "random", f"--data={job.data}", "--json"]
    plugin = f"--plugin={ROOT}/examples/plugins/countdown.py"
    assert json.loads(project.run(*command, plugin))["status"] == "done"
    assert len(list(job.data.glob("logs/node-*.log"))) == 4

    slurm("scancel", job.id)
    assert job.end() == "CANCELLED"
    assert not link_file.exists()


def assert_plays_a_loader_and_a_model(client, folder, loader, model_server):
    (model := folder / "model.bin").write_text('{"weights": [[0, 0], [0, 1], [0, 5], [0, 2]]}')
    options = {"loader": loader, "head": "logits", "episodes": 40, "max_steps": 50}
    spread = client.episodes(client.run("cartpole", model, actions="sample", **options))
    here = scrimmage.evaluate("cartpole", model, actions="sample", **options).rows
    assert [row.length for row in spread] == [row.length for row in here]
    assert client.run("tictactoe", ["llm:tiny", "random"], episodes=4).episodes_done == 4
    assert len(model_server.replied) >= 8


def assert_closed_to_nobody(project, job, link_file):
    """The working folder is opened to all, so only Scrimmage's own modes keep that user out."""

    def can_read(path):
        reading = ["ls" if path.is_dir() else "cat", path]
        done = subprocess.run(reading, user="nobody", cwd="/", capture_output=True)
        return done.returncode == 0

    for path in (project.folder, project.folder / "tmp", project.folder / "up.sh"):
        path.chmod(0o755)
        assert can_read(path)
    sockets = [*project.folder.glob("tmp/scrimmage-*")]
    assert len(sockets) >= 3  # The first node has one, and so has each step that was started.
    for path in (link_file, job.data, job.data / "running/store.conf", *sockets):
        assert path.exists() and not can_read(path), path


def assert_private(project, job, link_file):
    url, _, token = link_file.read_text().strip().partition("/?access_token=")
    password = (job.data / "running/store.conf").read_text().split()[1]
    processes = project.processes()
    visible = [
        job.output,
        slurm("scontrol", "--details", "show", "job", job.id),
        slurm("scontrol", "--details", "show", "step", job.id),
        *(" ".join(process.info["cmdline"]) for process in processes),
        *(path.read_text() for path in job.data.glob("logs/**/*.log")),
    ]
    assert len(token) == len(password) == 48
    assert not [text for text in visible if token in text or password in text or KEY in text]

    for path in (link_file, job.data, *project.folder.glob("tmp/scrimmage-*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    # srun's own ports are guarded by Slurm.
    ports = {
        connection.laddr.port
        for process in processes
        if process.name() != "srun"
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    }
    (store_port,) = ports - {urlsplit(url).port}
    assert fetch(f"{url}/v1/jobs").status == 401
    with socket.create_connection(("127.0.0.1", store_port)) as store:
        store.sendall(b"DBSIZE\r\n")
        assert store.recv(64).startswith(b"-NOAUTH")


def test_a_node_that_cannot_import_a_plug_in_is_named(project):
    second = second_node()
    (project.folder / "my_envs.py").write_text(
        f"import os\nif os.environ['SLURMD_NODENAME'] == {second!r}:\n    import not_on_this_node\n"
    )
    job = project.submit("evaluate.sh")
    assert job.end() == "FAILED"
    assert f"Could not start node {second}:" in job.output
    assert "No module named 'not_on_this_node'" in job.output


def test_a_node_that_cannot_reach_the_first_is_named(project):
    """A wrapper of `srun` gives the second node's task a network namespace with nothing in it."""
    second = second_node()
    wrapper = project.folder / "bin/srun"
    wrapper.parent.mkdir()
    wrapper.write_text(
        "#!/bin/bash\n"
        f'[[ "$*" == *--nodelist={second}\\ * ]] && cut_off="unshare --net --map-root-user"\n'
        f'exec {shlex.quote(shutil.which("srun"))} "${{@:1:$#-4}}" $cut_off "${{@: -4}}"\n'
    )
    wrapper.chmod(0o700)
    project.variables["PATH"] = f"{wrapper.parent}{os.pathsep}{project.variables['PATH']}"
    job = project.submit("evaluate.sh")
    assert job.end() == "FAILED"
    assert f"Could not start node {second}: It cannot reach the first node" in job.output
    assert "Network is unreachable" in job.output


def test_each_task_of_an_array_scores_its_own_seed_and_keeps_nothing(project):
    job = project.submit("--array=0-1", "seeds.sh")
    assert job.end() == "COMPLETED", job.output
    for seed in (0, 1):
        run = json.loads((project.folder / f"score{seed}.json").read_text())
        assert f"seed{seed}" in run["players"][0]["policy"]
        assert run["status"] == "done"
    assert not [*project.folder.glob("data"), *project.folder.glob("tmp/scrimmage-*")]
