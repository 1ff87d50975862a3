"""compose.yaml, on a real Docker engine."""

import json
import os
import secrets
import socket
import subprocess
import time

import pytest
import redis

import scrimmage
from scrimmage.shared.contracts import wire
from scrimmage.shared.store import keys
from tests.chaos.series import resumed, working
from tests.chaos.workloads import store_policies
from tests.cluster import until
from tests.conftest import ROOT, fetch

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1800)]
REPLICAS = {"store": 1, "bus": 1, "gateway": 1, "grader": 1, "env": 3, "policy": 2}
FILES = ("compose.yaml", "examples/compose.store-port.yaml", "examples/plugins/compose.yaml")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def docker(*arguments, **options):
    command = ["docker", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Project:
    """A project of its own name and ports, which leaves a developer's containers alone."""

    def __init__(self):
        self.token, self.gateway_port, self.store_port = (
            secrets.token_hex(),
            free_port(),
            free_port(),
        )
        self.url = f"http://127.0.0.1:{self.gateway_port}"
        self._environment = os.environ | {
            "COMPOSE_PROJECT_NAME": f"scrimmage-test-{secrets.token_hex(3)}",
            "COMPOSE_FILE": os.pathsep.join(FILES),
            "GATEWAY_PORT": str(self.gateway_port),
            "STORE_PORT": str(self.store_port),
            "SCRIMMAGE_TOKEN": self.token,
        }

    def compose(self, *arguments):
        return docker("compose", *arguments, cwd=ROOT, env=self._environment)

    def up(self, *arguments):
        self.compose("up", "--wait", "--scale", "env=3", "--scale", "policy=2", *arguments)

    def containers(self, *services):
        return self.compose("ps", "--all", "--quiet", *services).split()


@pytest.fixture(scope="module")
def project():
    project = Project()
    try:
        project.up("--build")
        yield project
    finally:
        print(project.compose("logs", "--tail", "30"))
        project.compose("down", "--volumes")


@pytest.fixture(scope="module")
def client(project, tmp_path_factory):
    with scrimmage.connect(project.url, token=project.token) as connected:
        store_policies(connected, tmp_path_factory.mktemp("policies"))
        yield connected


def test_every_container_is_healthy_unprivileged_and_private(project, client):
    containers = json.loads(docker("inspect", *project.containers()))
    services = [c["Config"]["Labels"]["com.docker.compose.service"] for c in containers]
    assert {service: services.count(service) for service in services} == REPLICAS
    for container in containers:
        assert container["State"]["Health"]["Status"] == "healthy"
        assert docker("exec", container["Id"], "id", "-u").strip() != "0"
        bindings = (container["HostConfig"]["PortBindings"] or {}).values()
        assert all(binding["HostIp"] == "127.0.0.1" for port in bindings for binding in port)
    by_default = json.loads(docker("compose", "config", "--format", "json", cwd=ROOT))["services"]
    assert [name for name, service in by_default.items() if "ports" in service] == ["gateway"]
    assert all(load.workers == REPLICAS[role] for role, load in client.status().roles.items())
    assert fetch(f"{project.url}/v1/status").status == 401


def test_the_image_carries_no_torch(project):
    found = "from importlib.util import find_spec as find; print(find('numba'), find('torch'))"
    printed = docker("exec", project.containers("policy")[0], "python3", "-c", found).strip()
    assert printed.startswith("ModuleSpec") and printed.endswith("None")


def test_the_gateway_and_the_store_give_the_same_results(project, client):
    def kernels():
        listing = ["find", "/home/scrimmage/kernels", "-name", "*.nbc"]
        return {*docker("exec", project.containers("env")[0], *listing).split()}

    built_in = kernels()
    run = client.run("cartpole", "balancer", episodes=3000, wait=False)
    *events, end = client.results(run, ["episodes", "end"])
    assert end.data["players"][0]["mean_return"] > 450
    relayed = [row[0] for event in events for row in event.data["returns"]]
    with redis.Redis(port=project.store_port, host="127.0.0.1", protocol=2) as store:
        *entries, last = (fields for _, fields in store.xrange(keys.job(run.id).results))
    shards = [wire.unpack(entry[b"data"]) for entry in entries if entry[b"event"] == b"episodes"]
    assert [value for shard in shards for value in shard["returns"][:, 0]] == relayed
    assert len(relayed) == 3000
    assert wire.unpack(last[b"data"])["status"] == "done"
    assert kernels() == built_in != set(), "the image's kernels were compiled again"


def test_the_recipe_adds_plug_ins(client):
    assert client.run("outposts", ["random", "random"], episodes=4).episodes_done == 4


def test_the_gpu_file_gives_only_the_policy_service_a_gpu():
    files = ["-f", "compose.yaml", "-f", "compose.gpu.yaml"]
    config = json.loads(docker("compose", *files, "config", "--format", "json", cwd=ROOT))
    with_gpu = {name: s for name, s in config["services"].items() if "gpu" in str(s.get("deploy"))}
    assert list(with_gpu) == ["policy"]
    assert "cuda" in with_gpu["policy"]["command"]


def test_faults_change_no_result(project, client):
    def kill(*services):
        victims = [project.containers(service)[0] for service in services]
        docker("kill", *victims)
        docker("start", *victims)

    def pause(service):
        victim = project.containers(service)[0]
        docker("pause", victim)
        time.sleep(10)
        docker("unpause", victim)

    faults = {
        "kill env, policy and grader": lambda: kill("env", "policy", "grader"),
        "kill the gateway and the bus": lambda: kill("gateway", "bus"),
        "kill the store": lambda: kill("store"),
        "pause an env worker": lambda: pause("env"),
    }
    with working(client) as lanes:
        for name, fault in faults.items():
            fault()
            print(f"{resumed(lanes, time.monotonic()):.1f} s after: {name}")


def test_the_volumes_outlast_the_containers(project, client):
    def archived():
        listing = ["find", "/archive", "-path", f"*/{run.id}-*", "-type", "f", "-printf", "%f "]
        return {*docker("exec", project.containers("grader")[0], *listing).split()}

    run = client.run("connect4", ["mcts:10", "random"])
    until(lambda: "job.msgpack" in archived(), pause=0.5)
    project.compose("down")
    project.up()
    assert client.get(run).players == run.players
    assert archived() == {"job.msgpack", "000000000000.parquet"}
