"""The manifests run what Compose runs, with the same settings."""

import re
import shlex

import pytest

from tests.conftest import ROOT
from tests.kubernetes.manifests import FOLDER, documents, overlay_settings

(COMPOSE,) = documents(ROOT / "compose.yaml")
SERVICES = COMPOSE["services"]
PODS = {
    item["metadata"]["name"]: item["spec"]["template"]["spec"]
    for item in documents(FOLDER / "base/roles.yaml")[0]["items"]
}
REDIS_ROLES = ("store", "bus")
OWN_VALUES = {
    # Pods share no folder for Unix sockets.
    "SCRIMMAGE_REDIS": "redis://:$(REDIS_PASSWORD)@store:6379",
    "SCRIMMAGE_BUS": "redis://:$(REDIS_PASSWORD)@bus:6379",
    "SCRIMMAGE_STARTED_BY": "kubernetes",
    # The token is in the Secret, so the gateway keeps none in a folder.
    "SCRIMMAGE_DATA": None,
}
each_role = pytest.mark.parametrize("role", SERVICES)


def with_defaults(text):
    """Compose's text where no variable is set."""
    return re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text).replace("$$", "$")


def container_of(role):
    (container,) = PODS[role]["containers"]
    return container


def test_the_roles_are_the_same():
    assert PODS.keys() == SERVICES.keys()


@each_role
def test_a_role_has_composes_image_command_and_health_check(role):
    service = SERVICES[role]
    container = container_of(role)
    password = ["--requirepass", "$(REDISCLI_AUTH)"] if role in REDIS_ROLES else []
    assert container["image"] == service["image"]
    assert container["args"] == [*shlex.split(with_defaults(service["command"])), *password]
    check = ["sh", "-c", with_defaults(service["healthcheck"]["test"])]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["exec"]["command"] == check
    assert container["resources"]["requests"].keys() == {"cpu", "memory"}


@each_role
def test_a_role_has_composes_settings(role):
    container = container_of(role)
    own = {variable["name"]: variable.get("value") for variable in container["env"]}
    variables = overlay_settings("base") | own
    composes = SERVICES[role]["environment"]
    for name, value in composes.items():
        expected = value and with_defaults(value).rstrip(",")
        assert variables.get(name) == OWN_VALUES.get(name, expected), name
    assert {name for name in own if name.startswith("SCRIMMAGE_")} <= composes.keys()
    # What Compose takes from `.env` comes from the ConfigMap, or from a Secret of this role alone.
    settings, *secrets = container["envFrom"]
    assert settings == {"configMapRef": {"name": "settings"}}
    own_secrets = {"env": ["plugins"], "policy": ["models"], "grader": ["archive"]}
    assert [secret["secretRef"]["name"] for secret in secrets] == own_secrets.get(role, [])


@each_role
def test_a_role_has_composes_lasting_volumes(role):
    composes = [each for each in SERVICES[role]["volumes"] if each.startswith(("store", "archive"))]
    mounts = [
        f"{mount['name']}:{mount['mountPath']}" + ":ro" * mount.get("readOnly", False)
        for mount in container_of(role).get("volumeMounts", ())
        if mount["name"] != "sockets"
    ]
    assert mounts == composes


def test_the_gpu_overlay_is_composes():
    service = documents(ROOT / "compose.gpu.yaml")[0]["services"]["policy"]
    (patch,) = documents(FOLDER / "gpu/policy.yaml")
    (container,) = patch["spec"]["template"]["spec"]["containers"]
    assert container["image"] == service["image"]
    assert container["args"] == shlex.split(service["command"])
    (device,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": device["count"]}
