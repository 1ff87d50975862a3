"""compose.yaml, on a real Docker engine."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import redis

import scrimmage
from scrimmage.shared.contracts import wire
from scrimmage.shared.runtime.settings import Settings
from scrimmage.shared.store import keys
from tests.chaos.series import resumed, working
from tests.chaos.workloads import store_policies
from tests.cluster import free_port, until
from tests.conftest import ROOT, fetch

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1800)]
REPLICAS = {"store": 1, "bus": 1, "gateway": 1, "grader": 1, "env": 3, "policy": 2}
FILES = ("compose.yaml", "examples/compose.store-port.yaml", "examples/plugins/compose.yaml")


def docker(*arguments, **options):
    command = ["docker", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Project:
    """A project of its own name and ports, which leaves a developer's containers alone."""

    def __init__(self):
        self.gateway_port = free_port()
        self.store_port = free_port()
        self.url = f"http://127.0.0.1:{self.gateway_port}"
        self._environment = os.environ | {
            "COMPOSE_PROJECT_NAME": f"scrimmage-test-{secrets.token_hex(3)}",
            "COMPOSE_FILE": os.pathsep.join(FILES),
            "GATEWAY_PORT": str(self.gateway_port),
            "STORE_PORT": str(self.store_port),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def compose(self, *arguments):
        return docker("compose", *arguments, cwd=ROOT, env=self._environment)

    def up(self, *arguments):
        self.compose("up", "--wait", "--scale", "env=3", "--scale", "policy=2", *arguments)

    def shell(self, script):
        command = ["bash", "-ec", script]
        return subprocess.check_output(command, cwd=ROOT, env=self._environment, text=True)

    def link(self):
        return re.search(r"http\S+token=\w+", self.compose("logs", "gateway"))[0]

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
    with scrimmage.connect(project.link()) as connected:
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


def test_the_readmes_commands_score_a_trained_policy(project):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if "docker compose up" in block)
    if zoo := os.environ.get("SCRIMMAGE_ZOO"):
        checkpoint = f"{zoo}/ppo/CartPole-v1_1/CartPole-v1.zip"
        script = script.replace("examples/cartpole_ppo.zip", checkpoint)
    printed = project.shell(script)
    print(printed)
    assert f"{project.url}/?access_token=" in printed
    assert re.search(r"\.zip +500(\.0+)? ", printed)


@pytest.mark.parametrize(("service", "port"), [("store", 6379), ("bus", 0)])
def test_redis_has_a_memory_limit_and_no_port_unless_one_is_published(project, service, port):
    def setting(name):
        query = ["redis-cli", "-s", f"/sockets/{service}", "config", "get", name]
        return int(project.compose("exec", "-T", service, *query).split()[1])

    memory = int(docker("info", "--format", "{{.MemTotal}}"))
    assert setting("maxmemory") == pytest.approx(memory / 2, rel=0.01)
    assert setting("port") == port


def test_each_secret_goes_to_one_service_and_each_setting_to_all(tmp_path):
    owners = {
        "SCRIMMAGE_TOKEN": ["gateway"],
        "SCRIMMAGE_ARCHIVE": ["grader"],
        "AWS_SECRET_ACCESS_KEY": ["grader"],
        "SCRIMMAGE_MODELS": ["policy"],
        "SCRIMMAGE_ENV_SERVERS": ["env"],
        "WANDB_API_KEY": [],
    }
    set_for_one_service = {"allowed_hosts", "started_by", "store_folder", "workspace"}
    for name in Settings.model_fields.keys() - set_for_one_service:
        owners[f"SCRIMMAGE_{name.upper()}"] = ["env", "gateway", "grader", "policy"]
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("".join(f"{name}=given\n" for name in owners))
    (tmp_path / "models.env").write_text("SCRIMMAGE_KEY_QWEN=given\n")
    (tmp_path / "plugins.env").write_text("SIMULATOR_LICENCE=given\n")
    owners |= {"SCRIMMAGE_KEY_QWEN": ["policy"], "SIMULATOR_LICENCE": ["env"]}
    services = json.loads(docker("compose", "config", "--format", "json", cwd=tmp_path))["services"]
    for variable, expected in owners.items():
        got = [name for name, service in services.items() if service["environment"].get(variable)]
        assert sorted(got) == expected, variable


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


def test_the_gpu_file_gives_only_the_policy_service_a_gpu(monkeypatch):
    monkeypatch.setenv("EXTRAS", "llm")
    files = ["-f", "compose.yaml", "-f", "compose.gpu.yaml"]
    config = json.loads(docker("compose", *files, "config", "--format", "json", cwd=ROOT))
    with_gpu = {name: s for name, s in config["services"].items() if "gpu" in str(s.get("deploy"))}
    assert list(with_gpu) == ["policy"]
    assert "cuda" in with_gpu["policy"]["command"]
    assert with_gpu["policy"]["build"]["args"]["EXTRAS"] == "gpu,llm"
    assert with_gpu["policy"]["restart"] == "unless-stopped"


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

    # A full disk leaves such zeros between two commands.
    gap = 'for file in /data/appendonlydir/*.incr.aof; do head -c 217 /dev/zero >>"$file"; done'
    docker("exec", project.containers("store")[0], "sh", "-c", gap)
    run = client.run("connect4", ["mcts:10", "random"])
    until(lambda: "job.msgpack" in archived(), pause=0.5)
    project.compose("down")
    project.up()
    assert client.get(run).players == run.players
    assert archived() == {"job.msgpack", "000000000000.parquet"}
