"""A real Kubernetes API server, with etcd, judges the manifests. It has no node, so no pod runs."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from scrimmage.launcher.ports import LOOPBACK
from tests.cluster import free_ports, until
from tests.conftest import ROOT, required
from tests.kubernetes.manifests import FOLDER

pytestmark = pytest.mark.slow
CURE = "Put kube-apiserver, kubectl and etcd on PATH. conda-forge has them."
STRICTLY = ("--validate=strict", "--warnings-as-errors")


def server_commands(folder, token):
    """The commands of etcd and the API server, and the URL of the latter."""
    etcd, peer, api = (f"{LOOPBACK}:{port}" for port in free_ports(3))
    key = folder / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    etcd_command = [
        "etcd",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls=http://{etcd}",
        f"--advertise-client-urls=http://{etcd}",
        f"--listen-peer-urls=http://{peer}",
        f"--initial-advertise-peer-urls=http://{peer}",
        f"--initial-cluster=default=http://{peer}",
    ]
    api_command = [
        "kube-apiserver",
        f"--etcd-servers=http://{etcd}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={api.partition(':')[2]}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer=https://{api}",
        "--authorization-mode=RBAC",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        # No controller runs here, and one would make each namespace's account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    return (etcd_command, api_command), f"https://{api}"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """`kubectl("get", "pods")` on a new API server. `given` is a manifest for its input."""
    required(all(map(shutil.which, ("kube-apiserver", "kubectl", "etcd", "openssl"))), CURE)
    folder = tmp_path_factory.mktemp("kubernetes")
    token = secrets.token_hex()
    commands, url = server_commands(folder, token)
    client = ["kubectl", f"--server={url}", f"--token={token}"]
    client.append(f"--certificate-authority={folder / 'apiserver.crt'}")
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder)}

    def run(*arguments, given=None):
        text = given and json.dumps(given)
        command = [*client, *map(str, arguments)]
        return subprocess.run(command, input=text, capture_output=True, text=True, env=variables)

    def is_ready():
        assert all(server.poll() is None for server in servers), log_path.read_text()[-2000:]
        return run("get", "--raw=/readyz").returncode == 0

    log_path = folder / "servers.log"
    with ExitStack() as stack:
        log = stack.enter_context(log_path.open("w"))
        servers = []
        for command in commands:
            server = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)
        until(is_ready, seconds=180, pause=0.5)
        for kind in ("ScaledObject", "TriggerAuthentication"):
            succeeded(run("apply", "-f-", given=keda_definition(kind)))
        succeeded(run("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all"))
        yield run


def keda_definition(kind):
    """KEDA is not installed, so its kinds are registered without a schema."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.keda.sh"},
        "spec": {
            "group": "keda.sh",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def manifests(tmp_path):
    """A copy of the manifests, with the secrets that the manual's own command makes."""
    copy = tmp_path / "deploy/kubernetes"
    shutil.copytree(FOLDER, copy, ignore=shutil.ignore_patterns("secrets.env"))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    (command,) = (block for block in blocks if "openssl rand" in block)
    subprocess.run(["sh", "-ec", command], cwd=tmp_path, check=True)
    return copy


def stored_pods(kubectl):
    """The pod that each stored workload would start, by role."""
    found = succeeded(kubectl("get", "deployments,statefulsets", "-n", "scrimmage", "-o", "json"))
    pods = {}
    for workload in json.loads(found)["items"]:
        template = workload["spec"]["template"]
        role = workload["metadata"]["name"]
        metadata = {
            "name": role,
            "namespace": "scrimmage",
            "labels": template["metadata"]["labels"],
        }
        pods[role] = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata} | {
            "spec": template["spec"]
        }
    return pods


# The pods of `keda` are those of `base`, which the last test applies by itself.
@pytest.mark.parametrize("overlays", ["gpu", "keda", "keda gpu"])
def test_it_takes_the_manifests_and_their_pods_at_the_restricted_level(
    kubectl, manifests, overlays
):
    top, *below = overlays.split()
    if below:
        path = manifests / top / "kustomization.yaml"
        path.write_text(path.read_text().replace("../base", f"../{below[0]}"))
    succeeded(kubectl("apply", "-k", manifests / top, *STRICTLY))
    pods = stored_pods(kubectl)
    assert pods.keys() == {"store", "bus", "gateway", "env", "policy", "grader"}
    listed = {"apiVersion": "v1", "kind": "List", "items": list(pods.values())}
    succeeded(kubectl("create", "--dry-run=server", "-f-", *STRICTLY, given=listed))

    (policy,) = pods["policy"]["spec"]["containers"]
    assert ("nvidia.com/gpu" in policy["resources"].get("limits", {})) == ("gpu" in overlays)
    name = policy["envFrom"][0]["configMapRef"]["name"]
    settings = succeeded(kubectl("get", "configmap", name, "-n", "scrimmage", "-o", "json"))
    assert ("SCRIMMAGE_WORKER_START_SECONDS" in json.loads(settings)["data"]) == (top == "keda")


def test_it_refuses_root_a_misspelt_field_and_missing_secrets(kubectl, manifests):
    succeeded(kubectl("apply", "-k", manifests / "base", *STRICTLY))
    pod = stored_pods(kubectl)["env"]
    pod["spec"]["securityContext"]["runAsUser"] = 0
    assert "violates PodSecurity" in kubectl("create", "-f-", given=pod).stderr

    roles = manifests / "base/roles.yaml"
    roles.write_text(roles.read_text().replace("readinessProbe", "readyProbe"))
    refused = kubectl("apply", "-k", manifests / "base", *STRICTLY)
    assert refused.returncode and "readyProbe" in refused.stderr

    (manifests / "base/secrets.env").unlink()
    refused = kubectl("apply", "-k", manifests / "base")
    assert refused.returncode and "secrets.env" in refused.stderr
