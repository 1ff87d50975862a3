"""Groups of workers, each in a network namespace with a bus of its own, around one store."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from scrimmage.launcher.processes import Subprocess, stop
from scrimmage.launcher.redis_servers import find_server
from tests.chaos.workloads import CARTPOLE
from tests.cluster import Cluster, until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2"),
]
RUN = {"episodes": 10_000, "actions": "sample", "max_steps": 60}


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def namespace():
    name = f"scrimmage-{secrets.token_hex(3)}"
    try:
        ip(f"netns add {name}")
    except subprocess.CalledProcessError:
        pytest.skip("cannot make network namespaces")
    try:
        ip(f"-n {name} link set lo up")
        yield name
    finally:
        ip(f"netns del {name}")


def inside(name):
    return ["nsenter", f"--net=/run/netns/{name}"]


@contextmanager
def redis_in(name, folder, *options):
    log = folder / f"{name}.log"
    command = [*inside(name), find_server(), "--save", "", "--dir", folder, *options]
    server = Subprocess(name, command, log, lambda: "Ready to accept" in log.read_text())
    server.start()
    try:
        until(server.is_ready)
        yield
    finally:
        stop([server])


@pytest.fixture
def groups(tmp_path):
    """A cluster, and for two groups an env and a policy worker, not yet started.

    A group reaches the store over a link of its own. Both call their bus 127.0.0.1:6379.
    """
    with ExitStack() as made:
        hub, store = made.enter_context(namespace()), tmp_path / "store"
        made.enter_context(redis_in(hub, tmp_path, "--protected-mode", "no", "--unixsocket", store))
        names = [made.enter_context(namespace()) for _ in range(2)]
        for number, name in enumerate(names):
            ip(f"-n {hub} link add link{number} type veth peer name uplink netns {name}")
            for where, device, host in ((hub, f"link{number}", 1), (name, "uplink", 2)):
                ip(f"-n {where} address add 10.77.{number}.{host}/24 dev {device}")
                ip(f"-n {where} link set {device} up")
            made.enter_context(redis_in(name, tmp_path, "--bind", "127.0.0.1"))
        cluster = made.enter_context(Cluster(redis=f"unix://{store}"))

        def start(number):
            urls = {"redis": f"redis://10.77.{number}.1", "bus": "redis://127.0.0.1"}
            return cluster.start("env", "policy", prefix=inside(names[number]), **urls)

        cluster.start("gateway grader")
        yield cluster, start


def test_two_groups_give_the_rows_of_one_even_if_one_loses_its_policy_worker(groups):
    cluster, start = groups
    client = cluster.connect()
    start(0)
    expected = client.episodes(client.run("cartpole", CARTPOLE, **RUN))
    env, policy = start(1)

    def count(worker, meter):
        (beat,) = [beat for beat in client.status().workers if beat.pid == worker.process.pid]
        return beat.totals.get(meter, 0)

    def shared():
        assert client.episodes(client.run("cartpole", CARTPOLE, **RUN)) == expected
        return count(env, "env.steps") and count(policy, "policy.rows")

    until(shared)
    cluster.kill(policy)
    run = client.run("cartpole", CARTPOLE, **RUN, wait=False)
    until(lambda: client.get(run).status == "done")
    assert client.episodes(run) == expected
    until(lambda: count(env, "env.unanswered_questions"))
